-- How a whole run changed between two sides, in wall-clock time and in CPU time. A side may name several runs.
--
-- The noise comes from the spread between runs, by Student's t: chance passes it in one direction in 1 of 100
-- comparisons. With one run on each side there is no spread, and so no verdict.
--
--   measure: wall-clock time or CPU time. CPU time needs switches or a clock event in every run.
--   old_runs, new_runs: How many runs the side has.
--   old_mean, new_mean: The nanoseconds of one run.
--   change: new_mean - old_mean.
--   percent: change as a share of old_mean.
--   noise: How large a change chance can make. NULL with one run on each side.
--   verdict: regression or improvement, if the change is beyond the noise and threshold percent. The length of a run
--     gets none unless every run is of a command: otherwise the user chose it.
CREATE FUNCTION run_diff(old TEXT, new TEXT, threshold DOUBLE DEFAULT 1) RETURNS TABLE AS
WITH _chosen AS (
  SELECT profile, on_cpu, end_time - start_time AS length FROM runs WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
), _sampled AS (
  SELECT profile, sum(period) AS period
  FROM (
    SELECT profile, event, sum(period) AS period FROM samples WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
    GROUP BY 1, 2
  )
  JOIN (SELECT profile, event FROM events WHERE role = 'time' AND unit = 'ns') USING (profile, event)
  GROUP BY 1
), _launches AS (
  -- Bit 12 is enable_on_exec.
  SELECT profile, bool_or(flags & 0x1000 <> 0x0) AS is_command FROM events GROUP BY 1
), _runs AS (
  SELECT c.profile, is_command, length, CASE WHEN bool_and(on_cpu IS NOT NULL) OVER () THEN on_cpu ELSE period END AS cpu
  FROM _chosen c
  JOIN _launches l ON l.profile = c.profile
  LEFT JOIN _sampled s ON s.profile = c.profile
), _values AS (
  SELECT in_profiles(profile, $old) AS is_old, in_profiles(profile, $new) AS is_new, is_command,
         unnest(['wall-clock time', 'CPU time']) AS measure, unnest([length, cpu]) AS value
  FROM _runs
), _sides AS (
  SELECT measure, bool_and(is_command) AS is_command,
         count(*) FILTER (WHERE is_old) AS old_runs, count(*) FILTER (WHERE is_new) AS new_runs,
         avg(value) FILTER (WHERE is_old) AS old_mean, avg(value) FILTER (WHERE is_new) AS new_mean,
         var_pop(CASE WHEN is_old THEN value END) AS old_variance, var_pop(CASE WHEN is_new THEN value END) AS new_variance
  FROM _values
  GROUP BY 1
  HAVING count(value) = count(*) AND bool_or(is_old) AND bool_or(is_new)
), _changes AS (
  SELECT *, new_mean - old_mean AS change, 100 * ratio(new_mean - old_mean, old_mean) AS percent,
         [31.82, 6.96, 4.54, 3.75, 3.36, 3.14, 3.0, 2.9, 2.82, 2.76][clamp(old_runs + new_runs - 2, 1, 10)]
           * sqrt(ratio(old_runs * old_variance + new_runs * new_variance, old_runs + new_runs - 2)
                  * (1.0 / old_runs + 1.0 / new_runs)) AS noise
  FROM _sides
)
SELECT measure, old_runs, new_runs, old_mean, new_mean, change, percent, noise,
       CASE WHEN abs(change) > noise AND abs(percent) > $threshold AND is_command
            THEN CASE WHEN change > 0 THEN 'regression' ELSE 'improvement' END
       END AS verdict
FROM _changes
ORDER BY measure DESC;
