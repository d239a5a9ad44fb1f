-- Some rows of _phases, in the columns of serial_phases.
CREATE FUNCTION _named_phases(phases TEXT) RETURNS TABLE AS
WITH leaders AS (
  SELECT profile, phase_id, event, max(samples) AS samples, sum(period) AS period,
         first_value(symbol ORDER BY samples DESC, symbol) AS symbol,
         first_value(period ORDER BY samples DESC, symbol) AS symbol_period
  FROM _serial_totals($phases)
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
JOIN query_table($phases) p ON p.profile = r.profile
LEFT JOIN hottest h ON h.profile = p.profile AND h.phase_id = p.phase_id
ORDER BY profile, duration DESC;
