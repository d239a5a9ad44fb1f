-- A gate for CI that compares two runs. It fails with exit status 3 if a function, or the whole run, has grown dearer.
--
-- Open the two runs by name: `perfql old=before.data new=after.data -f regression_gate`.
-- Growth counts only if it is also beyond what sampling alone would explain.
--
--   $old = 'old': The name of the profile to compare with.
--   $new = 'new': The name of the profile to judge.
--   $max_percent = 5: The growth that is allowed, as a share of the old run's whole period.
--   $sigmas = 3: How many standard errors of sampling a growth must exceed.
--   passed: True, or the run stops with the names of the worst five.
--   worst: The function that grew most, or "the whole run".
--   growth_percent: Its growth, as a share of the old run's whole period.
WITH sides AS (
  SELECT event_name, coalesce(symbol, dso, 'unknown code') AS name,
         sum(CASE WHEN profile = $old THEN period ELSE 0 END) AS old_period,
         sum(CASE WHEN profile = $new THEN period ELSE 0 END) AS new_period,
         sum(CAST(period AS DOUBLE) * period) AS variance
  FROM samples
  WHERE profile IN ($old, $new)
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
