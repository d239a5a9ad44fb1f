-- A gate for CI that compares two runs. It fails with exit status 3 if a function or the whole run has grown dearer, or
-- if runs of a command have got longer.
--
-- Open the two runs by name: `perfql old=before.data new=after.data -f regression_gate`.
-- A side may be a folder of several runs, whose mean counts.
-- Growth counts only if it is also beyond what sampling alone would explain, and a longer run only beyond the spread
-- between runs. Give it three or more runs on each side: one run cannot tell noise from change.
--
--   $old = 'old': The name of the profile to compare with.
--   $new = 'new': The name of the profile to judge.
--   $max_percent = 5: The growth that is allowed, as a share of the old run's whole period or length.
--   $sigmas = 3: How many standard errors of sampling a growth must exceed.
--   passed: True, or the run stops with the names of the worst five.
--   worst: The function that grew most, or "the whole run".
--   growth_percent: Its growth, as a share of the old run's whole period.
--   wall_percent: The change in wall-clock time.
--   note: What the gate could not judge.
WITH opened AS (
  SELECT profile, CAST(in_profiles(profile, $old) AS INT) AS is_old, CAST(in_profiles(profile, $new) AS INT) AS is_new
  FROM profiles
), weights AS (
  SELECT profile, coalesce(ratio(is_old, sum(is_old) OVER ()), 0) AS old_weight,
         coalesce(ratio(is_new, sum(is_new) OVER ()), 0) AS new_weight
  FROM opened
), sides AS (
  SELECT event_name, coalesce(symbol, dso, 'unknown code') AS name,
         sum(old_weight * period) AS old_period, sum(new_weight * period) AS new_period,
         sum(power((new_weight - old_weight) * period, 2)) AS variance
  FROM weights JOIN samples USING (profile)
  WHERE old_weight + new_weight > 0 AND event_role <> 'scheduler'
  GROUP BY 1, 2
), changes AS (
  SELECT event_name, name IS NULL AS is_whole, coalesce(name, 'the whole run') AS name, sum(new_period) - sum(old_period) AS growth,
         sqrt(sum(variance)) AS noise,
         max(sum(old_period)) OVER (PARTITION BY event_name) AS old_total,
         max(sum(new_period)) OVER (PARTITION BY event_name) AS new_total
  FROM sides
  GROUP BY GROUPING SETS ((event_name, name), (event_name))
), judged AS (
  SELECT event_name, name, 100 * ratio(growth, old_total) AS growth_percent,
         100 * ratio(growth, old_total) > $max_percent AND growth > $sigmas * noise AS has_regressed
  FROM changes CROSS JOIN _lost_names($old, $new)
  WHERE old_total > 0 AND new_total > 0 AND (is_whole OR objects IS NULL)
), verdict AS (
  SELECT count(*) AS compared, max(growth_percent) AS growth_percent,
         first_value(name ORDER BY growth_percent DESC, name) AS worst,
         array_agg(name || ' +' || round(growth_percent, 1) || '% of ' || event_name ORDER BY growth_percent DESC, name)
           FILTER (WHERE has_regressed) AS regressions
  FROM judged
), lengths AS (
  SELECT max(percent) AS wall_percent, max(old_runs + new_runs) AS runs,
         max(CASE WHEN verdict = 'regression' THEN
           'wall-clock time +' || round(percent, 1) || '% (' || round(old_mean / 1e6, 1) || ' to ' || round(new_mean / 1e6, 1) || ' ms)'
         END) AS longer
  FROM run_diff($old, $new, $max_percent) WHERE measure = 'wall-clock time'
), outcome AS (
  SELECT *, nullif(concat_ws(', ', longer, array_to_string(array_slice(regressions, 1, 5), ', ')), '') AS faults,
         nullif(concat_ws('; ',
           CASE WHEN runs = 2 THEN 'one run a side cannot tell noise from change: give it three or more' END,
           'functions are not judged, because one side lacks the names of ' || objects), '') AS note
  FROM verdict CROSS JOIN lengths CROSS JOIN _lost_names($old, $new)
)
SELECT assert(compared > 0 AND faults IS NULL,
              CASE WHEN faults IS NOT NULL THEN concat('regressed: ', faults, '; ' || note)
                   ELSE 'the profiles ' || $old || ' and ' || $new || ' have no event in common, or are not open. '
                        || 'Open them as ' || $old || '=FILE ' || $new || '=FILE' END) AS passed,
       worst, growth_percent, wall_percent, note
FROM outcome;
