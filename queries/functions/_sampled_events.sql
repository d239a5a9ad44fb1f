-- The events that have samples. That which suits a view of only one comes first: time, then counts, then the scheduler's.
CREATE FUNCTION _sampled_events(by_name BOOLEAN DEFAULT false) RETURNS TABLE AS
SELECT CASE WHEN $by_name THEN event_name ELSE event END AS event FROM samples
GROUP BY 1 ORDER BY bool_or(event_role = 'time') DESC, bool_or(event_role = 'scheduler'), count(*) DESC, 1;
