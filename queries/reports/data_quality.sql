-- How far the profile can be trusted. It lists losses, missing symbols, cut stacks and damage.
--
--   severity: warning if some answers are partial, info if not, or ok.
--   kind: What was checked or found.
--   count: How many samples or records it concerns.
--   message: What is wrong, and what would fix it.
--   profile: The profile's name.
-- If empty: no profile could be read.
WITH weights AS (
  -- A row counts as one where its format does not say.
  SELECT profile, stack_id, count(*) * coalesce(sample_count, 1) AS samples, (count(*) - count(symbol)) * coalesce(sample_count, 1) AS unnamed,
         sample_count IS NULL AS is_uncounted
  FROM samples GROUP BY profile, stack_id, sample_count
), counts AS (
  SELECT profile, coalesce(sum(samples), 0) AS total, coalesce(sum(unnamed), 0) AS unnamed,
         coalesce(sum(samples) FILTER (WHERE truncated), 0) AS cut, bool_and(is_uncounted) AS is_uncounted
  FROM (SELECT profile FROM profiles) LEFT JOIN (
    SELECT profile, samples, unnamed, truncated, is_uncounted FROM weights LEFT JOIN stacks USING (profile, stack_id)
  ) USING (profile)
  GROUP BY 1
), checks AS (
  SELECT profile, unnest(['samples', 'unnamed_samples', 'cut_stacks']) AS kind, unnest([total, unnamed, cut]) AS count,
         unnest([total >= 1000 AND NOT is_uncounted, unnamed = 0, cut = 0]) AS is_fine,
         unnest([false, 2 * unnamed > total, false]) AS is_grave,
         unnest([CASE WHEN is_uncounted THEN 'these are rows: the format does not say how many samples each stands for, so noise is unknown'
                      ELSE 'under 1000 samples make shares noisy; record for longer, or sample more often' END,
                 unnamed || ' of ' || total || ' samples have no function name',
                 cut || ' of ' || total || ' samples are known to lack their outer frames']) AS message
  FROM counts
)
SELECT * FROM (
  SELECT severity, kind, count, message, profile FROM diagnostics
  UNION ALL
  SELECT CASE WHEN is_fine THEN 'ok' WHEN is_grave THEN 'warning' ELSE 'info' END, kind, count,
         CASE WHEN NOT is_fine THEN message END, profile
  FROM checks
)
ORDER BY profile, severity = 'warning' DESC, severity, count DESC, kind, message;
