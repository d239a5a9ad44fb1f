-- The most that other numbers of free cores could give, by Amdahl's law. Serial time and sleep stay as they are. The
-- work that was done while several threads could run spreads evenly, and no time is lost waiting for a CPU.
--
--   profile: The profile's name.
--   cores: The number of cores.
--   wall: The least time that the run would take, in nanoseconds.
--   speedup: The recorded time over wall.
--   speedup_limit: The speed-up with no limit of cores.
--   preempted: The nanoseconds that threads waited for a CPU in the recorded run, all added up.
CREATE VIEW speedup AS
WITH run AS (
  SELECT profile, sum(duration) AS recorded,
         sum(CASE WHEN threads = 0 OR threads = 1 AND running > 0 THEN duration ELSE 0 END) AS serial,
         sum(CASE WHEN threads > 1 AND running > 0 THEN duration * level ELSE 0 END) AS parallel_work
  FROM (SELECT *, coalesce(runnable, clamp(running, 0, level)) AS threads FROM parallelism)
  GROUP BY profile
), starved AS (
  SELECT profile, sum(preempted) AS preempted FROM thread_times GROUP BY profile
)
SELECT run.profile, cores,
       serial + ratio(parallel_work, cores) AS wall,
       ratio(recorded, serial + ratio(parallel_work, cores)) AS speedup,
       ratio(recorded, serial) AS speedup_limit,
       preempted
FROM run
LEFT JOIN starved ON starved.profile = run.profile
CROSS JOIN (VALUES (1), (2), (4), (8), (16), (32), (64), (128), (256)) AS machines (cores)
ORDER BY profile, cores;
