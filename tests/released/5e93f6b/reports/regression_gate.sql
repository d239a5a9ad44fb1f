-- A gate for CI that compares two runs. It fails with exit status 3 if a function, or the whole run, has grown dearer.
--
-- Open the two runs by name: `perfql old=before.data new=after.data -f regression_gate`.
-- A side may be a folder of several runs, whose mean counts.
-- Growth counts only if it is also beyond what sampling alone would explain.
--
--   $old = 'old': The name of the profile to compare with.
--   $new = 'new': The name of the profile to judge.
--   $max_percent = 5: The growth that is allowed, as a share of the old run's whole period.
--   $sigmas = 3: How many standard errors of sampling a growth must exceed.
--   passed: True, or the run stops with the names of the worst five.
--   worst: The function that grew most, or "the whole run".
--   growth_percent: Its growth, as a share of the old run's whole period.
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
  WHERE old_weight + new_weight > 0
  GROUP BY 1, 2
), changes AS (
  SELECT event_name, coalesce(name, 'the whole run') AS name, sum(new_period) - sum(old_period) AS growth,
         sqrt(sum(variance)) AS noise,
         max(sum(old_period)) OVER (PARTITION BY event_name) AS old_total,
         max(sum(new_period)) OVER (PARTITION BY event_name) AS new_total
  FROM sides
  GROUP BY GROUPING SETS ((event_name, name), (event_name))
), judged AS (
  SELECT event_name, name, 100 * ratio(growth, old_total) AS growth_percent,
         100 * ratio(growth, old_total) > $max_percent AND growth > $sigmas * noise AS has_regressed
  FROM changes
  WHERE old_total > 0 AND new_total > 0
), verdict AS (
  SELECT count(*) AS compared, max(growth_percent) AS growth_percent,
         first_value(name ORDER BY growth_percent DESC, name) AS worst,
         array_agg(name || ' +' || round(growth_percent, 1) || '% of ' || event_name ORDER BY growth_percent DESC, name)
           FILTER (WHERE has_regressed) AS regressions
  FROM judged
)
SELECT assert(compared > 0 AND coalesce(cardinality(regressions), 0) = 0,
              CASE WHEN compared > 0 THEN 'regressed: ' || array_to_string(array_slice(regressions, 1, 5), ', ')
                   ELSE 'the profiles ' || $old || ' and ' || $new || ' have no event in common, or are not open. '
                        || 'Open them as ' || $old || '=FILE ' || $new || '=FILE' END) AS passed,
       worst, growth_percent
FROM verdict;
