-- The stretches of a run in which never more than one thread ran or was waiting for a CPU, longest first. serial_code
-- has all the code of each.
--
--   profile: The profile's name.
--   phase_id: Rises with time, with gaps.
--   time: When it begins.
--   duration: In nanoseconds.
--   busy: The part of duration in which a thread ran. That is serial time; in the rest, none ran.
--   share: Percent of the whole run's duration.
--   symbol: The function with the most samples of time in the phase. NULL if a clock's samples cover less than half of busy.
--   symbol_share: Its percent of the phase's samples.
CREATE VIEW serial_phases AS
SELECT * FROM _named_phases('_phases');
