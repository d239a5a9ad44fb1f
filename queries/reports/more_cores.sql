-- The most that more cores could give. Serial time, sleep and the longest job stay as they are. A pool of evenly loaded
-- threads is taken to grow with the machine.
--
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   cores: The number of cores.
--   ms: The least time that the run would take, in milliseconds.
--   speedup: The recorded time over that.
--   speedup_limit: The speed-up with no limit of cores.
--   profile: The profile's name.
--   preempted_ms: How long threads waited for a CPU in the recorded run, all added up.
-- If empty: no thread is known to have run.
SELECT cores, wall / 1e6 AS ms, speedup, speedup_limit, profile, preempted / 1e6 AS preempted_ms
FROM _speedup($time)
WHERE wall > 0
ORDER BY profile, cores;
