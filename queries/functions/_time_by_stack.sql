-- Time by stack, for the weights 'wall' and 'off_cpu'. leaf names time in which no sampled code ran. Unless
-- tid or by_thread is given, one thread may stand for all of its name.
CREATE FUNCTION _time_by_stack(
  weight TEXT, time TEXT DEFAULT NULL, comms ANY DEFAULT NULL, pid ANY DEFAULT NULL, tid ANY DEFAULT NULL,
  by_thread BOOLEAN DEFAULT false
) RETURNS TABLE AS
SELECT profile, comm, stack_id, wall AS weight,
       CASE WHEN state <> 'running' THEN '[' || state || ']' WHEN NOT is_exact THEN '[not sampled]' END AS leaf, pid, tid
FROM (
  SELECT profile, pid, tid, comm, state, stack_id, is_exact, wall FROM _wall_shares
  WHERE $weight = 'wall' AND of_time = coalesce($time, '') AND grain = CASE WHEN $tid IS NULL AND NOT $by_thread THEN 'stack' ELSE 'thread' END
  UNION ALL
  SELECT profile, pid, tid, comm, state, stack_id, is_exact, wall FROM _off_cpu_time($time) WHERE $weight = 'off_cpu'
)
WHERE ($comms IS NULL OR array_has(name_list($comms), comm))
  AND ($pid IS NULL OR array_has(CAST(name_list($pid) AS BIGINT[]), pid))
  AND ($tid IS NULL OR array_has(CAST(name_list($tid) AS BIGINT[]), tid));
