-- The samples of serial time, of each profile's event that best measures time: a clock, or else the first.
--
-- An object in which a fifth of them have no function counts as one, since its few names would mislead. nanoseconds is
-- what a sample stands for, or NULL if the event does not tell.
CREATE VIEW _serial_samples AS
WITH ranked AS (
  SELECT profile, event, unit, sample_freq,
         first_value(event_name) OVER (PARTITION BY profile ORDER BY unit = 'ns' DESC, position) = event_name AS is_best
  FROM events WHERE field_names IS NULL AND event_name NOT IN ('dummy', 'offcpu-time', 'context-switches')
), serial AS (
  SELECT profile, time, dso, symbol, CASE WHEN unit = 'ns' THEN period ELSE ratio(1e9, sample_freq) END AS nanoseconds
  FROM ranked JOIN samples USING (profile, event)
  WHERE is_best AND runnable = 1 AND latency > 0
), nameless AS (
  SELECT profile, dso FROM serial GROUP BY 1, 2 HAVING 5 * count(symbol) <= 4 * count(*)
)
SELECT s.profile, time, nanoseconds, coalesce(n.dso, symbol, 'unnamed code in ' || s.dso) AS name
FROM nameless n RIGHT JOIN serial s ON s.profile = n.profile AND s.dso = n.dso;
