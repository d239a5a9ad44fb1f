-- Who held up whom, and in which code: waits added up by what ended them. Those on the critical path come first, so
-- an idle worker's long wait does not lead.
--
--   $top = 20: How many rows for each profile.
--   $depth = 2: How many frames name each side.
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   path_percent: The share of the run in which the critical path was in this wait, or in the work that ended it.
--   comm: The thread that waited, with * for the numbers of a pool.
--   stack: Its system call and frames, innermost first.
--   waker: The thread that woke it.
--   waker_stack: The waker's system call and frames, or the kernel's frames of an interrupt.
--   cause: thread, interrupt, outside, exit or unknown, as in waits.
--   ms: That time in milliseconds.
--   percent: The share of the time blocked, of the threads that did more than wait.
--   waits: How many waits.
--   profile: The profile's name.
-- If empty: no thread waited, or wake-ups were not recorded. Record with perfql record --off-cpu.
WITH sums AS (
  SELECT profile, utid, comm, CASE WHEN is_exact THEN stack_id END AS stack_id, cause, waker_utid, waker_stack_id,
         sum(duration) AS duration, count(*) AS waits, sum(on_path) AS on_path
  FROM _waits WHERE of_time = coalesce($time, '') AND profile IN (SELECT profile FROM profiles WHERE has_wakeups)
  GROUP BY 1, 2, 3, 4, 5, 6, 7
), places AS (
  SELECT profile, stack_id, nullif(array_to_string(array_slice(kernel_stack, 1, $depth), ' < '), '') AS in_kernel,
         nullif(concat_ws(' < ', syscall, nullif(array_to_string(array_slice(frames, 1, $depth), ' < '), '')), '') AS in_program
  FROM _wait_stacks
), named AS (
  SELECT pooled_profile(w.profile, $pooled) AS profile,
         i.utid IS NOT NULL AS is_idle, pool_name(w.comm) AS pool, own.in_program AS stack, cause, pool_name(t.comm) AS waker_pool,
         CASE WHEN cause = 'interrupt' THEN other.in_kernel ELSE other.in_program END AS waker_stack,
         CASE WHEN min(w.comm) = max(w.comm) THEN min(w.comm) END AS only_comm,
         CASE WHEN min(t.comm) = max(t.comm) THEN min(t.comm) END AS only_waker,
         sum(duration) AS duration, sum(waits) AS waits, sum(on_path) AS on_path
  FROM sums w
  LEFT JOIN threads t ON t.profile = w.profile AND t.utid = w.waker_utid
  LEFT JOIN _idle_threads i ON i.profile = w.profile AND i.utid = w.utid
  LEFT JOIN places own ON own.profile = w.profile AND own.stack_id = w.stack_id
  LEFT JOIN places other ON other.profile = w.profile AND other.stack_id = w.waker_stack_id
  GROUP BY 1, 2, 3, 4, 5, 6, 7
), lengths AS (
  SELECT pooled_profile(profile, $pooled) AS profile, sum(closes - opens) AS length
  FROM _windows WHERE of_time = coalesce($time, '') GROUP BY 1
), ranked AS (
  SELECT 100 * ratio(on_path, length) AS path_percent,
         CASE WHEN NOT is_idle THEN 100 * ratio(duration, sum(duration) OVER (PARTITION BY n.profile, is_idle)) END AS percent,
         duration / 1e6 AS ms, waits, coalesce(only_comm, pool) AS comm, stack, cause, coalesce(only_waker, waker_pool) AS waker,
         waker_stack, n.profile,
         row_number() OVER (PARTITION BY n.profile ORDER BY on_path DESC, is_idle, duration DESC, pool, stack, cause, waker_pool, waker_stack) AS place
  FROM lengths l JOIN named n ON n.profile = l.profile
)
SELECT path_percent, comm, stack, waker, waker_stack, cause, ms, percent, waits, profile
FROM ranked
WHERE place <= $top
ORDER BY profile, place;
