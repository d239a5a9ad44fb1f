-- How long each number of threads was running.
--
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   running: How many threads were on a CPU.
--   percent: The share of the recording's wall-clock time.
--   ms: That time in milliseconds.
--   profile: The profile's name.
-- If empty: no thread is known to have run.
SELECT running, 100 * ratio(sum(duration), sum(sum(duration)) OVER (PARTITION BY profile)) AS percent,
       sum(duration) / 1e6 AS ms, profile
FROM (
  SELECT pooled_profile(p.profile, $pooled) AS profile, running,
         least(time + duration, closes) - greatest(time, opens) AS duration
  FROM _windows w JOIN parallelism p ON p.profile = w.profile
  WHERE of_time = coalesce($time, '')
)
WHERE duration > 0
GROUP BY profile, running
ORDER BY profile, running;
