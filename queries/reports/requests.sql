-- Where the time of some requests went, along their critical paths and added up.
--
--   $requests = '_no_requests': A file, table or view with the columns tid, start and end, as request_paths takes it.
--   $top = 20: How many rows.
--   $depth = 3: How many of the program's frames name a wait.
--   percent: The share of the requests' time.
--   ms: That time in milliseconds.
--   requests: How many requests had some of it.
--   state: running, preempted or blocked.
--   place: The function that ran, or the system call and the frames that waited. A last row counts the requests left out.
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
  SELECT state, place, pool_name(comm) AS pool, min(comm) AS first, max(comm) AS last, sum(duration) AS duration,
         row_number() OVER (PARTITION BY request_tid, request_start) = 1 AS is_first
  FROM places GROUP BY 1, 2, 3, profile, request_tid, request_start
), sums AS (
  SELECT 100 * ratio(sum(duration), sum(sum(duration)) OVER ()) AS percent, sum(duration) / 1e6 AS ms, count(*) AS requests,
         state, place, CASE WHEN min(first) = max(last) THEN min(first) ELSE pool END AS comm,
         listed - sum(sum(CAST(is_first AS BIGINT))) OVER () AS missing,
         row_number() OVER (ORDER BY sum(duration) DESC, state, place, pool) AS rank
  FROM (SELECT count(*) AS listed FROM (SELECT DISTINCT tid, start FROM query_table($requests))) CROSS JOIN by_request
  GROUP BY state, place, pool, listed
), both_rows AS (
  SELECT *, unnest([false, true]) AS is_note FROM sums WHERE rank <= $top
)
SELECT CASE WHEN NOT is_note THEN percent END AS percent, CASE WHEN NOT is_note THEN ms END AS ms,
       CASE WHEN is_note THEN missing ELSE requests END AS requests, CASE WHEN NOT is_note THEN state END AS state,
       CASE WHEN is_note THEN '(not in the recording)' ELSE place END AS place, CASE WHEN NOT is_note THEN comm END AS comm
FROM both_rows
WHERE NOT is_note OR rank = 1 AND missing > 0
ORDER BY is_note, rank;
