-- The samples of some rows of _phases, added up by function.
CREATE FUNCTION _serial_totals(phases TEXT) RETURNS TABLE AS
SELECT p.profile, phase_id, event, dso, symbol, count(*) AS samples, sum(period) AS period
FROM (SELECT profile, phase_id, unnest(generate_series(first_step, last_step)) AS step_id FROM query_table($phases)) p
JOIN samples s ON s.profile = p.profile AND s.step_id = p.step_id
WHERE parallelism = 1 AND (tid IS DISTINCT FROM 0) AND event_role IN ('time', 'count')
GROUP BY p.profile, phase_id, event, dso, symbol;
