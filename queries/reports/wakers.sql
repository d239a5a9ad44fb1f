-- Who held up whom, and in which code: waits added up by what ended them.
--
--   $top = 20: How many rows for each profile.
--   $depth = 2: How many frames name each side.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of the time blocked, of the threads that did more than wait.
--   ms: That time in milliseconds.
--   waits: How many waits.
--   comm: The thread that waited. Those that ran less than 1% as long as the busiest come last.
--   stack: Its system call and frames, innermost first.
--   cause: thread, interrupt, outside, exit or unknown, as in waits.
--   waker: The thread that woke it.
--   waker_stack: The waker's system call and frames, or the kernel's frames of an interrupt.
--   profile: The profile's name.
-- If empty: no thread waited, or wake-ups were not recorded. Record with perfql record --off-cpu.
WITH sums AS (
  SELECT profile, utid, comm, CASE WHEN is_exact THEN stack_id END AS stack_id, cause, waker_utid, waker_stack_id,
         sum(duration) AS duration, count(*) AS waits
  FROM waits WHERE profile IN (SELECT profile FROM profiles WHERE has_wakeups)
  GROUP BY 1, 2, 3, 4, 5, 6, 7
), places AS (
  SELECT profile, stack_id, nullif(array_to_string(array_slice(kernel_stack, 1, $depth), ' < '), '') AS in_kernel,
         nullif(concat_ws(' < ', syscall, nullif(array_to_string(array_slice(frames, 1, $depth), ' < '), '')), '') AS in_program
  FROM _wait_stacks
), named AS (
  SELECT CASE WHEN $pooled THEN '(pooled)' ELSE w.profile END AS profile,
         i.utid IS NOT NULL AS is_idle, w.comm, own.in_program AS stack, cause, t.comm AS waker,
         CASE WHEN cause = 'interrupt' THEN other.in_kernel ELSE other.in_program END AS waker_stack,
         sum(duration) AS duration, sum(waits) AS waits
  FROM sums w
  LEFT JOIN threads t ON t.profile = w.profile AND t.utid = w.waker_utid
  LEFT JOIN _idle_threads i ON i.profile = w.profile AND i.utid = w.utid
  LEFT JOIN places own ON own.profile = w.profile AND own.stack_id = w.stack_id
  LEFT JOIN places other ON other.profile = w.profile AND other.stack_id = w.waker_stack_id
  GROUP BY 1, 2, 3, 4, 5, 6, 7
)
SELECT CASE WHEN NOT is_idle THEN 100 * ratio(duration, sum(duration) OVER (PARTITION BY profile, is_idle)) END AS percent,
       duration / 1e6 AS ms, waits, comm, stack, cause, waker, waker_stack, profile
FROM named
QUALIFY row_number() OVER (PARTITION BY profile ORDER BY is_idle, duration DESC, comm, stack, cause, waker, waker_stack) <= $top
ORDER BY profile, percent DESC NULLS LAST, ms DESC, comm, stack, cause, waker, waker_stack;
