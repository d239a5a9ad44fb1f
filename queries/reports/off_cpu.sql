-- Where threads waited, whether or not that held the run up; wall_time says what did. Without perfql record --off-cpu,
-- a wait has no stack.
--
--   $top = 20: How many rows for each profile.
--   $depth = 4: How many of the program's innermost frames count.
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   percent: The share of the time off a CPU, of the threads that did more than wait.
--   ms: That time in milliseconds.
--   waits: How many waits.
--   state: blocked, or preempted if the thread could have run.
--   comm: The thread's last name, with * for the numbers of a pool. Threads that ran less than 1% as long as the busiest share a last row.
--   stack: The system call and the program's frames, innermost first. A preempted thread has its last sampled ones.
--   profile: The profile's name.
-- If empty: no thread waited, or the profile was recorded without --switch-events.
WITH named AS (
  SELECT a.profile, a.utid, i.utid IS NOT NULL AS is_idle, state, comm, wall AS duration, waits,
         nullif(concat_ws(' < ', CASE WHEN is_exact THEN syscall END, nullif(frames, '')), '') AS stack
  FROM _off_cpu_time($time) a
  LEFT JOIN _idle_threads i ON i.profile = a.profile AND i.utid = a.utid
  LEFT JOIN (
    SELECT profile, stack_id, syscall, array_to_string(array_slice(frames, 1, $depth), ' < ') AS frames FROM _wait_stacks
  ) s ON s.profile = a.profile AND s.stack_id = a.stack_id
), sums AS (
  SELECT pooled_profile(profile, $pooled) AS profile,
         is_idle, CASE WHEN is_idle THEN 'blocked' ELSE state END AS state,
         CASE WHEN NOT is_idle THEN pool_name(comm) END AS pool, CASE WHEN NOT is_idle THEN stack END AS stack,
         CASE WHEN min(comm) = max(comm) THEN min(comm) END AS only_comm,
         sum(duration) AS duration, sum(waits) AS waits,
         count(DISTINCT CASE WHEN is_idle THEN concat(profile, ' ', utid) END) AS idle_threads
  FROM named GROUP BY 1, 2, 3, 4, 5
), ranked AS (
  SELECT CASE WHEN NOT is_idle THEN 100 * ratio(duration, sum(duration) OVER (PARTITION BY profile, is_idle)) END AS percent,
         duration / 1e6 AS ms, waits, state, CASE WHEN is_idle THEN concat('(', idle_threads, ' that hardly ran)') ELSE coalesce(only_comm, pool) END AS comm,
         stack, profile, is_idle,
         row_number() OVER (PARTITION BY profile, is_idle ORDER BY duration DESC, state, pool, stack) AS place
  FROM sums
)
SELECT percent, ms, waits, state, comm, stack, profile
FROM ranked
WHERE is_idle OR place <= $top
ORDER BY profile, percent DESC NULLS LAST, state, comm, stack;
