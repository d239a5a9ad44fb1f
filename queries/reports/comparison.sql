-- What changed between two sides, in a few rows that suit a pull request: the whole run, and each function with a verdict.
--
--   $old = 'old': The side to compare with: a name, a folder, a glob or a label such as version=1.
--   $new = 'new': The side to judge.
--   $by = '': A label, such as host, whose every value is judged apart.
--   $top = 10: How many functions.
--   what: The measure or the function, after its group.
--   old, new: Its time or bytes in one run, or else its period.
--   change: new against old.
--   of_run: The same change as a share of the old run's whole.
--   noise: How large a share chance can make.
--   verdict: regression, improvement, no clear change, or why there is none.
-- If empty: the sides have no measure in common.
WITH changes AS (
  SELECT group_label, 0 AS part, CAST(measure <> 'wall-clock time' AS BIGINT) AS rank, measure AS name, CASE WHEN measure LIKE '% time' THEN 'cpu-clock' ELSE measure END AS event_name,
         old_mean AS old, new_mean AS new, percent, 100 * ratio(noise, old_mean) AS noise,
         coalesce(verdict, CASE doubt WHEN 'drift' THEN 'the machine may have drifted' WHEN 'length' THEN 'not judged' WHEN 'count' THEN 'not judged' END, 'no clear change') AS verdict
  FROM run_diff($old, $new, by => $by)
  UNION ALL
  SELECT group_label, 1, rank, coalesce(symbol, dso, 'unknown code'), event_name,
         old_period, new_period, 100 * ratio(change, old_total), noise, verdict
  FROM profile_diff($old, $new, by => $by, latency => false) WHERE verdict IS NOT NULL AND rank <= $top
), ordered AS (
  SELECT *, bool_or(verdict = 'regression') OVER (PARTITION BY group_label) AS has_regressed,
         CASE WHEN event_name = 'cpu-clock' THEN 'ns' ELSE known_unit END AS unit
  FROM (SELECT event_name, max(unit) AS known_unit FROM events GROUP BY 1) RIGHT JOIN changes USING (event_name)
)
SELECT concat_ws(': ', group_label, name) AS what,
       CASE WHEN unit IN ('ns', 'bytes', 'millionths') THEN format_amount(old, unit) ELSE CAST(CAST(old AS BIGINT) AS TEXT) END AS old,
       CASE WHEN unit IN ('ns', 'bytes', 'millionths') THEN format_amount(new, unit) ELSE CAST(CAST(new AS BIGINT) AS TEXT) END AS new,
       coalesce(CASE WHEN new >= old THEN '+' ELSE '' END || round(100 * ratio(new - old, old), 1) || '%', 'new') AS change,
       CASE WHEN percent >= 0 THEN '+' ELSE '' END || round(percent, 1) || '%' AS of_run, '±' || round(noise, 1) || '%' AS noise, verdict
FROM ordered
ORDER BY NOT has_regressed, group_label, part, rank, name;
