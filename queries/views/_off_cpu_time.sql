-- All threads' time off a CPU, added up by thread, state and stack.
CREATE VIEW _off_cpu_time AS
SELECT a.profile, pid, tid, comm, state, stack_id, is_exact, wall, waits, a.utid
FROM (
  SELECT profile, utid, 'blocked' AS state, stack_id, is_exact, sum(duration) AS wall, count(*) AS waits
  FROM waits WHERE duration > 0 GROUP BY 1, 2, 3, 4, 5
  UNION ALL
  SELECT profile, utid, state, stack_id, false, sum(duration), count(*)
  FROM intervals WHERE state = 'preempted' GROUP BY 1, 2, 3, 4, 5
) a
JOIN threads t ON t.profile = a.profile AND t.utid = a.utid;
