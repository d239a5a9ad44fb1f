-- Where the time of some requests went, along their critical paths and added up.
--
--   $requests = '_no_requests': A file, table or view with the columns tid, start and end, as request_paths takes it.
--   $top = 20: How many rows.
--   $depth = 3: How many of the program's frames name a wait.
--   percent: The share of the requests' time.
--   ms: That time in milliseconds.
--   requests: How many requests had some of it.
--   state: running, preempted or blocked.
--   place: The function that ran, or the system call and the frames that waited.
--   comm: The thread's name, with * for the numbers of a pool.
-- If empty: no request has a recorded tid and time. Give --set requests=FILE, and a zone with times that are not in UTC.
WITH places AS (
  SELECT profile, request_tid, request_start, state, comm, duration, CASE state
      WHEN 'running' THEN coalesce(call_stack[1], 'not sampled')
      WHEN 'preempted' THEN 'waiting for a CPU'
      ELSE coalesce(nullif(concat_ws(' < ', syscall, nullif(array_to_string(array_slice(program_stack, 1, $depth), ' < '), '')), ''), 'an unknown wait')
    END AS place
  FROM request_paths($requests) LEFT JOIN stacks USING (profile, stack_id)
), by_request AS (
  SELECT state, place, pool_name(comm) AS pool, min(comm) AS first, max(comm) AS last, sum(duration) AS duration
  FROM places GROUP BY 1, 2, 3, profile, request_tid, request_start
)
SELECT 100 * ratio(sum(duration), sum(sum(duration)) OVER ()) AS percent, sum(duration) / 1e6 AS ms, count(*) AS requests,
       state, place, CASE WHEN min(first) = max(last) THEN min(first) ELSE pool END AS comm
FROM by_request
GROUP BY state, place, pool
ORDER BY ms DESC, state, place, comm
LIMIT $top;
