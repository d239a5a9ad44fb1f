-- The samples of each serial phase, added up by function.
CREATE VIEW _serial_totals AS
WITH sampled AS (
  SELECT profile, step_id, event, dso, symbol, count(*) AS samples, sum(period) AS period
  FROM samples
  WHERE parallelism = 1 AND (tid IS DISTINCT FROM 0) AND event_role IN ('time', 'count')
  GROUP BY profile, step_id, event, dso, symbol
)
SELECT p.profile, phase AS phase_id, event, dso, symbol, sum(samples) AS samples, sum(period) AS period
FROM _serial_steps p JOIN sampled s ON s.profile = p.profile AND s.step_id = p.step_id
GROUP BY p.profile, phase, event, dso, symbol;
