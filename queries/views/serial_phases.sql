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
WITH phases AS (
  SELECT profile, phase AS phase_id, min(time) AS time, sum(duration) AS duration,
         sum(CASE WHEN running > 0 THEN duration ELSE 0 END) AS busy
  FROM _serial_steps
  GROUP BY profile, phase
), leaders AS (
  SELECT profile, phase_id, event, max(samples) AS samples, sum(period) AS period,
         first_value(symbol ORDER BY samples DESC, symbol) AS symbol,
         first_value(period ORDER BY samples DESC, symbol) AS symbol_period
  FROM _serial_totals
  GROUP BY 1, 2, 3
), hottest AS (
  SELECT profile, phase_id, symbol, 100 * ratio(symbol_period, period) AS share, CASE WHEN unit = 'ns' THEN period END AS covered
  FROM (SELECT profile, event, unit FROM events WHERE role = 'time') JOIN leaders USING (profile, event)
  QUALIFY row_number() OVER (PARTITION BY profile, phase_id ORDER BY samples DESC, symbol) = 1
)
SELECT p.profile, p.phase_id, time, duration, busy,
       100 * ratio(duration, end_time - start_time) AS share,
       CASE WHEN covered IS NULL OR 2 * covered >= busy THEN symbol END AS symbol,
       CASE WHEN covered IS NULL OR 2 * covered >= busy THEN h.share END AS symbol_share
FROM runs r
JOIN phases p ON p.profile = r.profile
LEFT JOIN hottest h ON h.profile = p.profile AND h.phase_id = p.phase_id
WHERE duration > 0
ORDER BY profile, duration DESC;
