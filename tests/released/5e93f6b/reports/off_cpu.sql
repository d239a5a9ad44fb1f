-- Where threads waited. Each wait goes to the stack that was last sampled before it.
--
--   $top = 20: How many rows for each profile.
--   $depth = 4: How many of the innermost frames count.
--   percent: The share of all threads' time off a CPU.
--   ms: That time in milliseconds.
--   waits: How many waits.
--   state: blocked, or preempted if the thread could have run.
--   comm: The thread's last name.
--   stack: The frames, innermost first. NULL if the thread had not been sampled yet.
--   profile: The profile's name.
-- If empty: no thread waited, or the profile was recorded without --switch-events.
WITH waits AS (
  SELECT profile, state, comm, stack_id, sum(duration) AS duration, count(*) AS waits
  FROM threads JOIN intervals USING (profile, utid)
  WHERE state <> 'running' AND duration > 0
  GROUP BY 1, 2, 3, 4
), named AS (
  SELECT profile, state, comm, array_to_string(array_slice(call_stack, 1, $depth), ' < ') AS stack,
         sum(duration) AS duration, sum(waits) AS waits
  FROM waits LEFT JOIN stacks USING (profile, stack_id)
  GROUP BY 1, 2, 3, 4
)
SELECT 100 * ratio(duration, sum(duration) OVER (PARTITION BY profile)) AS percent, duration / 1e6 AS ms,
       waits, state, comm, stack, profile
FROM named
QUALIFY row_number() OVER (PARTITION BY profile ORDER BY duration DESC, state, comm, stack) <= $top
ORDER BY profile, ms DESC, state, comm, stack;
