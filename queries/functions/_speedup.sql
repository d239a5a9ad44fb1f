-- speedup for a part of each run.
--
-- A thread is a job that more cores cannot split if it has over twice the parallel work of the next in its program. The
-- threads of an even pool are not, since a larger machine would get a larger pool.
CREATE FUNCTION _speedup(time TEXT) RETURNS TABLE AS
WITH jobs AS (
  SELECT profile, serial, preempted, on_cpu - serial AS parallel,
         lead(on_cpu - serial, 1, 0) OVER largest_first AS next_parallel, row_number() OVER largest_first AS place
  FROM _thread_work WHERE of_time = coalesce($time, '')
  WINDOW largest_first AS (PARTITION BY profile, team ORDER BY on_cpu - serial DESC)
), work AS (
  SELECT profile, sum(serial) AS serial, sum(parallel) AS parallel, sum(preempted) AS preempted,
         max(CASE WHEN place = 1 AND parallel > 2 * next_parallel THEN parallel ELSE 0 END) AS longest_job
  FROM jobs GROUP BY 1
), loads AS (
  SELECT profile, sum(duration) AS recorded, sum(CASE WHEN running + preempted = 0 THEN duration ELSE 0 END) AS asleep
  FROM _load WHERE of_time = coalesce($time, '') GROUP BY 1
), walls AS (
  SELECT l.profile, cores, recorded, preempted, asleep + serial + longest_job AS shortest,
         asleep + serial + greatest(ratio(parallel, cores), longest_job) AS wall
  FROM loads l JOIN work w ON w.profile = l.profile
  CROSS JOIN (VALUES (1), (2), (4), (8), (16), (32), (64), (128), (256)) AS machines (cores)
)
SELECT profile, cores, wall, ratio(recorded, wall) AS speedup, ratio(recorded, shortest) AS speedup_limit, preempted
FROM walls
ORDER BY profile, cores;
