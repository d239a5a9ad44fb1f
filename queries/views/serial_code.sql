-- The code that ran in each serial phase.
--
--   profile: The profile's name.
--   phase_id: The phase, as in serial_phases.
--   event: The event that the share is of.
--   dso: The object's short name.
--   symbol: The function.
--   share: Percent of the phase's period.
--   samples: How many samples.
--   period: The sum of their periods.
CREATE VIEW serial_code AS
SELECT profile, phase_id, event, dso, symbol,
       100 * ratio(period, sum(period) OVER (PARTITION BY profile, phase_id, event)) AS share,
       samples,
       period
FROM _serial_totals('_phases')
ORDER BY profile, phase_id, event, period DESC;
