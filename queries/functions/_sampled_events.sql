-- The events that have samples. That which suits a view of only one comes first: the format's default, then time, then
-- counts, then the scheduler's.
CREATE FUNCTION _sampled_events(by_name BOOLEAN DEFAULT false) RETURNS TABLE AS
SELECT CASE WHEN $by_name THEN event_name ELSE event END AS event
FROM (SELECT profile, event, event_name, role, is_default FROM events)
JOIN (SELECT profile, event, count(*) AS samples FROM samples GROUP BY 1, 2) USING (profile, event)
GROUP BY 1 ORDER BY bool_or(is_default) DESC, bool_or(role = 'time') DESC, bool_or(role = 'scheduler'), sum(samples) DESC, 1;
