-- The longest stretches in which a thread computed or waited far beyond its habit: over a millisecond, and five times as
-- long as nine in ten of its others. A wait at a thread's usual place is most likely idle, and comes last.
--
--   $top = 20: How many rows for each profile.
--   $depth = 2: How many of the program's frames name a wait.
--   $time = '': Only those that touch this time: seconds (12.5,13) or percentages (10%-20%).
--   ms: How long it lasted, in milliseconds.
--   state: running; preempted if it mostly waited for a CPU; blocked; or idle.
--   code: The innermost function with half of its samples and that one's caller, or where it waited.
--   doubt: goroutines, if the thread carries Go's. A goroutine's wait is then no row, and its work is split among several.
--   comm: The thread's name.
--   time_range: Its seconds, to give to --time or to a report's $time.
--   tid: Its id.
--   usual_ms: The thread's habit: nine in ten of its turns of work, or of its waits at that place, are shorter.
--   time, duration: When it began and how long it lasted, in nanoseconds.
--   profile: The profile's name.
-- If empty: no thread strayed that far from its habit, or none has ten turns to tell a habit by.
WITH turns AS (
  SELECT profile, utid, tid, comm, time, duration, on_cpu, is_wait, wait_kind, symbol, dso, caller,
         CASE WHEN is_wait THEN coalesce(stack_id, 0) ELSE -1 END AS place
  FROM _turns
), habits AS (
  SELECT *, max(CASE WHEN place = -1 THEN usual END) OVER per_thread AS usual_work,
         4 * turns >= sum(CASE WHEN place <> -1 THEN turns END) OVER per_thread AS is_usual_place
  FROM (
    SELECT profile, utid, place, count(*) AS turns, CASE WHEN count(*) >= 10 THEN percentile_cont(duration, 0.9) END AS usual
    FROM turns GROUP BY 1, 2, 3
  )
  WINDOW per_thread AS (PARTITION BY profile, utid)
), stalls AS (
  SELECT t.*, coalesce(usual, usual_work) AS usual,
         is_wait AND is_usual_place AND (wait_kind IS DISTINCT FROM 'disk') AS is_idle
  FROM habits h JOIN turns t ON t.profile = h.profile AND t.utid = h.utid AND t.place = h.place
  WHERE duration > 1000000 AND duration > 5 * coalesce(usual, usual_work)
), ranked AS (
  SELECT *, row_number() OVER (PARTITION BY profile ORDER BY is_idle, duration DESC, time, utid) AS rank
  FROM (
    SELECT DISTINCT s.* FROM _windows w JOIN stalls s ON s.profile = w.profile
    WHERE of_time = coalesce($time, '') AND opens < time + duration AND time < closes
  )
), go_threads AS (
  SELECT DISTINCT profile, utid, 'goroutines' AS doubt
  FROM (SELECT DISTINCT profile, dso FROM locations WHERE starts_with(symbol, 'runtime.'))
  JOIN mappings USING (profile, dso) JOIN threads USING (profile, pid)
)
SELECT duration / 1e6 AS ms,
       CASE WHEN is_idle THEN 'idle' WHEN is_wait THEN 'blocked' WHEN 2 * on_cpu < duration THEN 'preempted' ELSE 'running' END AS state,
       nullif(CASE WHEN is_wait THEN concat_ws(' < ', syscall, nullif(array_to_string(array_slice(frames, 1, $depth), ' < '), ''))
                   ELSE concat_ws(' < ', coalesce(symbol, 'unnamed code in ' || dso), caller) END, '') AS code,
       doubt, comm,
       concat(CAST(time / 1e9 AS DECIMAL(20, 6)), ',', CAST((time + duration) / 1e9 AS DECIMAL(20, 6))) AS time_range,
       tid, usual / 1e6 AS usual_ms, time, duration, r.profile
FROM ranked r LEFT JOIN _wait_stacks s ON s.profile = r.profile AND s.stack_id = r.place
LEFT JOIN go_threads g ON g.profile = r.profile AND g.utid = r.utid
WHERE rank <= $top
ORDER BY r.profile, rank;
