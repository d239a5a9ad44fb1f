-- The samples of serial time, of each profile's event that measures time.
--
-- An object in which a fifth of them have no function counts as one, since its few names would mislead. nanoseconds is
-- what a sample stands for, or NULL if the event does not tell.
CREATE VIEW _serial_samples AS
WITH serial AS (
  SELECT profile, time, dso, symbol, CASE WHEN unit = 'ns' THEN period ELSE ratio(1e9, sample_freq) END AS nanoseconds
  FROM (SELECT profile, event, unit, sample_freq FROM events WHERE role = 'time') JOIN samples USING (profile, event)
  WHERE runnable = 1 AND latency > 0
), nameless AS (
  SELECT profile, dso FROM serial GROUP BY 1, 2 HAVING 5 * count(symbol) <= 4 * count(*)
)
SELECT s.profile, time, nanoseconds, coalesce(n.dso, symbol, 'unnamed code in ' || s.dso) AS name
FROM nameless n RIGHT JOIN serial s ON s.profile = n.profile AND s.dso = n.dso;
