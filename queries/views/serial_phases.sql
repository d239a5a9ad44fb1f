-- The stretches of a run in which never more than one thread ran, longest first. serial_code has all
-- the code of each.
--
--   profile: The profile's name.
--   phase_id: Rises with time, with gaps.
--   time: When it begins.
--   duration: In nanoseconds.
--   busy: The part of duration in which a thread ran. In the rest, all slept.
--   share: Percent of the whole run's duration.
--   symbol: The function with the most samples in the phase.
--   symbol_share: Its percent of the phase.
CREATE VIEW serial_phases AS
WITH phases AS (
  SELECT profile, phase AS phase_id, min(time) AS time, sum(duration) AS duration,
         sum(CASE WHEN running > 0 THEN duration ELSE 0 END) AS busy
  FROM _serial_steps
  GROUP BY profile, phase
), hottest AS (
  SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY profile, phase_id ORDER BY samples DESC, symbol) AS place FROM serial_code)
  WHERE place = 1
)
SELECT p.profile, p.phase_id, time, duration, busy,
       100 * ratio(duration, end_time - start_time) AS share,
       symbol,
       h.share AS symbol_share
FROM runs r
JOIN phases p ON p.profile = r.profile
LEFT JOIN hottest h ON h.profile = p.profile AND h.phase_id = p.phase_id
WHERE duration > 0
ORDER BY profile, duration DESC;
