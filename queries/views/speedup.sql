-- The most that other numbers of cores could give, by Amdahl's law: serial time and sleep stay as they
-- are, and all work that ran in parallel spreads evenly.
--
--   profile: The profile's name.
--   cores: The number of cores.
--   wall: The least time that the run would take, in nanoseconds.
--   speedup: The recorded time over wall.
--   speedup_limit: The speed-up with no limit of cores.
CREATE VIEW speedup AS
WITH run AS (
  SELECT profile, sum(duration) AS recorded,
         sum(CASE WHEN level = 1 THEN duration ELSE 0 END) AS serial,
         sum(CASE WHEN level > 1 THEN duration * level ELSE 0 END) AS parallel_work
  FROM parallelism
  GROUP BY profile
)
SELECT profile, cores,
       serial + ratio(parallel_work, cores) AS wall,
       ratio(recorded, serial + ratio(parallel_work, cores)) AS speedup,
       ratio(recorded, serial) AS speedup_limit
FROM run CROSS JOIN (VALUES (1), (2), (4), (8), (16), (32), (64), (128), (256)) AS machines (cores)
ORDER BY profile, cores;
