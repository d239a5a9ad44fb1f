-- The code that ran in each serial phase.
--
--   profile: The profile's name.
--   phase_id: The phase, as in serial_phases.
--   event: The event that the share is of.
--   dso: The object's short name.
--   symbol: The function.
--   share: Percent of the phase's period.
--   samples: How many samples.
--   period: The sum of their periods.
CREATE VIEW serial_code AS
WITH sampled AS (
  SELECT profile, step_id, event, dso, symbol, count(*) AS samples, sum(period) AS period
  FROM samples
  WHERE parallelism = 1 AND (tid IS DISTINCT FROM 0) AND event_name NOT LIKE 'sched:%'
  GROUP BY profile, step_id, event, dso, symbol
)
SELECT p.profile, phase AS phase_id, event, dso, symbol,
       100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY p.profile, phase, event)) AS share,
       sum(samples) AS samples,
       sum(period) AS period
FROM _serial_steps p JOIN sampled s ON s.profile = p.profile AND s.step_id = p.step_id
GROUP BY p.profile, phase, event, dso, symbol
ORDER BY profile, phase_id, event, period DESC;
