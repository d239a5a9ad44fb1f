-- Where threads waited, whether or not that held the run up; wall_time says what did. Without perfql record --off-cpu,
-- a wait goes to the stack that was last sampled before it.
--
--   $top = 20: How many rows for each profile.
--   $depth = 4: How many of the program's innermost frames count.
--   percent: The share of the time off a CPU, of the threads that did more than wait.
--   ms: That time in milliseconds.
--   waits: How many waits.
--   state: blocked, or preempted if the thread could have run.
--   comm: The thread's last name. Threads that ran less than 1% as long as the busiest share a last row.
--   stack: The system call and the program's frames, innermost first. NULL if the thread had not been sampled yet.
--   profile: The profile's name.
-- If empty: no thread waited, or the profile was recorded without --switch-events.
WITH named AS (
  SELECT a.profile, a.utid, i.utid IS NOT NULL AS is_idle, state, comm, wall AS duration, waits,
         nullif(concat_ws(' < ', CASE WHEN is_exact THEN syscall END,
                          nullif(array_to_string(array_slice(frames, 1, $depth), ' < '), '')), '') AS stack
  FROM _off_cpu_time a
  LEFT JOIN _idle_threads i ON i.profile = a.profile AND i.utid = a.utid
  LEFT JOIN _wait_stacks s ON s.profile = a.profile AND s.stack_id = a.stack_id
), busy AS (
  SELECT profile, state, comm, stack, sum(duration) AS duration, sum(waits) AS waits FROM named WHERE NOT is_idle GROUP BY 1, 2, 3, 4
)
SELECT * FROM (
  SELECT 100 * ratio(duration, sum(duration) OVER (PARTITION BY profile)) AS percent, duration / 1e6 AS ms,
         waits, state, comm, stack, profile
  FROM busy
  QUALIFY row_number() OVER (PARTITION BY profile ORDER BY duration DESC, state, comm, stack) <= $top
  UNION ALL
  SELECT NULL, sum(duration) / 1e6, sum(waits), 'blocked',
         concat('(', count(DISTINCT utid), ' that hardly ran)'), NULL, profile
  FROM named WHERE is_idle GROUP BY profile
)
ORDER BY profile, percent DESC NULLS LAST, state, comm, stack;
