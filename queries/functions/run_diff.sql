-- How a whole run changed between two sides, in wall-clock time and in CPU time. The sides and by are as in profile_diff.
--
-- The noise comes from the spread between runs, and chance passes it in one direction in about 1 of 200 comparisons.
-- One run a side has no spread, so its noise is taken to be 30% and 2 ms. With more it is at least 1 ms.
--
-- A machine's slow spells widen that noise, but hardly move functions' shares. With three runs a side, a change within the
-- noise therefore counts too if each side's shortest run shows it, and either functions with a verdict explain half the threshold,
-- or all runs of one side slept longer than all of the other by the threshold.
--
--   measure: wall-clock time or CPU time. Where CPU time is unknown, each event's name, for its period.
--   old_runs, new_runs: How many runs the side has.
--   old_mean, new_mean: The nanoseconds, or the period, of one run.
--   change: new_mean - old_mean.
--   percent: change as a share of old_mean.
--   noise: How large a change chance can make.
--   verdict: regression or improvement, if the change is beyond threshold percent and the noise, or is so confirmed, and there is no doubt.
--   doubt: Why there can be no verdict. drift: all functions changed alike, and the sides did not take turns.
--     length: the user chose how long to record, and for CPU time the lengths differ.
--     count: the format does not say how many samples were taken.
--   took_turns: Whether the sides' runs alternated in time.
--   shortest_percent: The change from the old side's shortest run to the new side's.
--   group_label: The value of the label by.
CREATE FUNCTION run_diff(old TEXT, new TEXT, threshold DOUBLE DEFAULT 1, by TEXT DEFAULT NULL, sigmas DOUBLE DEFAULT 2.65)
RETURNS TABLE AS
WITH _sampled AS (
  SELECT profile, event_name, bool_and(role = 'time' AND unit = 'ns') AS is_clock,
         CAST(coalesce(sum(period), 0) AS DOUBLE) AS period, coalesce(sum(squares), 0) AS squares,
         bool_and(period IS NULL OR squares IS NOT NULL) AS is_counted
  FROM (SELECT * FROM events WHERE (in_profiles(profile, $old) OR in_profiles(profile, $new)) AND role IN ('time', 'count', 'snapshot'))
  LEFT JOIN (
    SELECT profile, event, sum(period) AS period, sum(CAST(period AS DOUBLE) * period) / sample_count AS squares
    FROM samples WHERE in_profiles(profile, $old) OR in_profiles(profile, $new) GROUP BY profile, event, sample_count
  ) USING (profile, event)
  GROUP BY 1, 2
), _runs AS (
  SELECT *, bool_and(on_cpu IS NOT NULL) OVER per_group AS has_cpu_time, count(*) OVER per_group AS runs
  FROM _compared_runs($old, $new, $by)
  WINDOW per_group AS (PARTITION BY group_key)
), _values AS (
  SELECT group_key, is_new, has_command, seem_whole, true AS is_counted, took_turns, runs, unnest([asleep, NULL]) AS asleep, unnest(['wall-clock time', 'CPU time']) AS measure,
         CAST(unnest([length, CASE WHEN has_cpu_time THEN on_cpu END]) AS DOUBLE) AS value, 0.0 AS squares, 2e6 AS jitter
  FROM _runs
  UNION ALL
  SELECT group_key, is_new, has_command, seem_whole, is_counted, took_turns, runs, NULL, CASE WHEN is_clock THEN 'CPU time' ELSE event_name END, period, squares, 0.0
  FROM _runs JOIN _sampled USING (profile) WHERE NOT has_cpu_time
), _sides AS (
  SELECT group_key, measure, bool_and(has_command) AS has_command, bool_and(took_turns) AS took_turns, max(jitter) AS jitter,
         bool_and(seem_whole) AS seem_whole, bool_and(is_counted) AS is_counted,
         count(*) FILTER (WHERE NOT is_new) AS old_runs, count(*) FILTER (WHERE is_new) AS new_runs,
         avg(value) FILTER (WHERE NOT is_new) AS old_mean, avg(value) FILTER (WHERE is_new) AS new_mean,
         var_pop(CASE WHEN NOT is_new THEN value END) AS old_variance, var_pop(CASE WHEN is_new THEN value END) AS new_variance,
         100 * (ratio(min(value) FILTER (WHERE is_new), min(value) FILTER (WHERE NOT is_new)) - 1) AS shortest_percent,
         min(asleep) FILTER (WHERE is_new) - max(asleep) FILTER (WHERE NOT is_new) AS more_sleep,
         min(asleep) FILTER (WHERE NOT is_new) - max(asleep) FILTER (WHERE is_new) AS less_sleep,
         sum(squares) AS squares
  FROM _values WHERE value IS NOT NULL
  GROUP BY 1, 2
  HAVING count(*) = max(runs) AND bool_or(is_new) AND NOT bool_and(is_new)
), _changes AS (
  -- The spread between several runs includes that of sampling. The groups share the chance of a false verdict.
  SELECT *, new_mean - old_mean AS change, 100 * ratio(new_mean - old_mean, old_mean) AS percent, old_runs + new_runs - 2 AS freedom,
         CASE WHEN old_runs + new_runs = 2 THEN squares ELSE 0 END AS sampling,
         ratio(old_runs * old_variance + new_runs * new_variance, old_runs + new_runs - 2) * (1.0 / old_runs + 1.0 / new_runs) AS spread,
         sqrt($sigmas * $sigmas + 2 * ln(CAST(count(*) OVER (PARTITION BY measure) AS DOUBLE))) AS sigmas
  FROM _sides
), _functions AS (
  -- unlike is the percent of the new total that functions gained or lost against the others, beyond noise. explained is
  -- the percent by which the total grew against the functions without a verdict.
  SELECT group_key, sum(CASE WHEN abs(delta) > noise THEN abs(delta) / 2 ELSE 0 END) AS unlike, max(new_share) AS largest,
         100 * (ratio(sum(old_share) FILTER (WHERE verdict IS NULL), sum(new_share) FILTER (WHERE verdict IS NULL)) - 1) AS explained
  FROM _key_changes($old, $new, 'symbol', 0.5, $by, false)
  WHERE event_name IN (SELECT event_name FROM events WHERE role = 'time' AND in_profiles(profile, $new))
  GROUP BY 1
), _judged AS (
  SELECT c.* EXCLUDE (noise), unlike, largest, explained,
         least(old_runs, new_runs) >= 3 AND shortest_percent * signum(change) > $threshold
           AND (explained * signum(change) > greatest($threshold, 1) / 2
                OR CASE WHEN change > 0 THEN more_sleep ELSE less_sleep END > greatest($threshold, 5) / 100 * old_mean + jitter) AS is_confirmed,
         100 * ratio(abs(change), least(old_mean, new_mean)) AS size,
         greatest(noise, CASE WHEN freedom = 0 THEN 0.3 * least(old_mean, new_mean) + jitter ELSE jitter / 2 END) AS noise,
         max(CASE WHEN measure = 'wall-clock time' THEN percent END) OVER per_group AS wall_percent,
         max(CASE WHEN measure <> 'wall-clock time' THEN percent END) OVER per_group AS work_percent
  FROM _functions f RIGHT JOIN _with_noise('_changes') c ON c.group_key = f.group_key
  WINDOW per_group AS (PARTITION BY c.group_key)
), _doubted AS (
  -- A machine may be half as fast on another day. With one dominant function nothing shows that all changed alike, so
  -- only the noise of a single run is allowed for.
  SELECT *, CASE
      WHEN NOT is_counted THEN 'count'
      WHEN NOT has_command AND (measure = 'wall-clock time' OR abs(wall_percent) > 5 AND NOT seem_whole) THEN 'length'
      WHEN NOT took_turns AND abs(change) > noise AND abs(percent) > $threshold AND 2 * ratio(work_percent, percent) > 1
           AND size < CASE WHEN largest > 90 THEN 30 ELSE 90 END AND 2 * unlike < 100 * size / (100 + size)
           AND 2 * coalesce(abs(explained), 0) < size THEN 'drift'
    END AS doubt
  FROM _judged
)
SELECT measure, old_runs, new_runs, old_mean, new_mean, change, percent, CASE WHEN is_counted THEN noise END AS noise,
       CASE WHEN (abs(change) > noise AND coalesce(abs(percent) > $threshold, true) OR is_confirmed) AND doubt IS NULL
            THEN CASE WHEN change > 0 THEN 'regression' ELSE 'improvement' END
       END AS verdict,
       doubt, took_turns, shortest_percent, nullif(group_key, '') AS group_label
FROM _doubted
ORDER BY group_label, measure <> 'wall-clock time', measure;
