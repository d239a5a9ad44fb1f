-- The most that other numbers of free cores could give. Serial time, sleep and the longest job stay as they are. All other
-- work spreads evenly, and no time is lost waiting for a CPU.
--
--   profile: The profile's name.
--   cores: The number of cores.
--   wall: The least time that the run would take, in nanoseconds.
--   speedup: The recorded time over wall.
--   speedup_limit: The speed-up with no limit of cores.
--   preempted: The nanoseconds that threads waited for a CPU in the recorded run, all added up.
CREATE VIEW speedup AS
SELECT * FROM _speedup(NULL);
