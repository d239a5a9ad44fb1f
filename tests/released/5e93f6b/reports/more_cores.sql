-- The most that more cores could give. The serial part stays as it is.
--
--   cores: The number of cores.
--   ms: The least time that the run would take, in milliseconds.
--   speedup: The recorded time over that.
--   speedup_limit: The speed-up with no limit of cores.
--   profile: The profile's name.
-- If empty: the profile has no context switches. Record with --switch-events.
SELECT cores, wall / 1e6 AS ms, speedup, speedup_limit, profile
FROM speedup
WHERE wall > 0
ORDER BY profile, cores;
