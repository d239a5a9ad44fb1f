-- The system calls that took most time, waits included, as perf trace -s has them.
--
--   $top = 20: How many rows for each profile.
--   $by = 'name': name, or thread to keep each thread apart.
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   name: The system call, or its number.
--   calls: How many began.
--   errors: How many failed.
--   total_ms, p50_ms, p99_ms, max_ms: The sum, median, 99th percentile and maximum of their durations, in milliseconds.
--   tid: The thread.
--   profile: The profile's name.
-- If empty: no system call is on record.
WITH calls AS (
  SELECT pooled_profile(c.profile, $pooled) AS profile, coalesce(name, CAST(number AS TEXT)) AS name,
         CASE WHEN $by = 'thread' THEN tid END AS tid, duration, result
  FROM _windows w JOIN syscalls c ON c.profile = w.profile
  WHERE of_time = coalesce($time, '') AND time BETWEEN opens AND closes
    AND _refuse(CASE WHEN $by NOT IN ('name', 'thread') THEN 'by is name or thread, not ' || $by END)
)
SELECT name, count(*) AS calls, count(*) FILTER (WHERE result BETWEEN -4095 AND -1) AS errors, sum(duration) / 1e6 AS total_ms,
       percentile_cont(duration, 0.5) / 1e6 AS p50_ms, percentile_cont(duration, 0.99) / 1e6 AS p99_ms,
       max(duration) / 1e6 AS max_ms, tid, profile
FROM calls
GROUP BY profile, name, tid
QUALIFY row_number() OVER (PARTITION BY profile ORDER BY sum(duration) DESC, name, tid) <= $top
ORDER BY profile, total_ms DESC, name, tid;
