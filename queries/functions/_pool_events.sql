-- The events that have samples, in the order of _sampled_events, with their units.
CREATE FUNCTION _pool_events() RETURNS TABLE AS
SELECT event_name, unit, role
FROM (SELECT event_name, max(unit) AS unit, max(role) AS role, bool_or(is_default) AS is_default FROM events GROUP BY 1)
JOIN (SELECT event_name, count(*) AS samples FROM samples GROUP BY 1) USING (event_name)
ORDER BY is_default DESC, role = 'time' DESC, role = 'scheduler', samples DESC, 1;
