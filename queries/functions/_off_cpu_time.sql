-- All threads' time off a CPU, added up by thread, state and stack. A wait with no stack of its own gets none: the
-- function that was sampled before it may have returned long since.
CREATE FUNCTION _off_cpu_time(time TEXT) RETURNS TABLE AS
SELECT a.profile, pid, tid, comm, state, stack_id, is_exact, wall, waits, a.utid
FROM (
  SELECT profile, utid, 'blocked' AS state, CASE WHEN is_exact THEN stack_id END AS stack_id, is_exact,
         sum(duration) AS wall, count(*) AS waits
  FROM _waits WHERE duration > 0 AND of_time = coalesce($time, '') GROUP BY 1, 2, 3, 4, 5
  UNION ALL
  SELECT profile, utid, state, stack_id, false, sum(duration), count(*)
  FROM _intervals WHERE state = 'preempted' AND of_time = coalesce($time, '') GROUP BY 1, 2, 3, 4, 5
) a
JOIN threads t ON t.profile = a.profile AND t.utid = a.utid;
