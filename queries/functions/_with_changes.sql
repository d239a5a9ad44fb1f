-- The weights in a table, in which changes is 1 where profile_diff has a verdict on the column function. It compares
-- the rows of samples, so a WITH clause of that name filters it.
CREATE FUNCTION _with_changes(weights TEXT, old TEXT, new TEXT, event TEXT, latency BOOLEAN, normalize BOOLEAN) RETURNS TABLE AS
WITH compared_samples AS (
  SELECT profile, event_name, sample_count, period, latency, parallelism, comm, process, pid, tid, cpu, mode, cgroup,
         dso, symbol, signature, srcfile, srcline, CAST(NULL AS TEXT) AS label, true AS is_shown
  FROM samples
), _changed AS (
  SELECT DISTINCT coalesce(symbol, dso) AS changed FROM profile_diff($old, $new, latency => $latency)
  WHERE event_name = $event AND CASE
    WHEN $normalize AND $latency THEN abs(latency_delta) > latency_noise
    WHEN $normalize THEN abs(delta) > noise
    WHEN $latency THEN latency_verdict IS NOT NULL
    ELSE verdict IS NOT NULL
  END
)
SELECT w.* EXCLUDE (function), CASE WHEN changed IS NULL THEN 0 ELSE 1 END AS changes
FROM query_table($weights) w LEFT JOIN _changed ON changed = stable_name(w.function);
