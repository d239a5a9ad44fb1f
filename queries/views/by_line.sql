-- Overhead and latency of each source line.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   dso: The object's short name.
--   symbol: The function. NULL gathers the unresolved addresses of an object.
--   srcline: file:line, in the innermost inlined function.
--   overhead_percent: Percent of the event's period: CPU time, for clock events.
--   latency_percent: Percent of the event's latency: wall-clock time, for clock events.
--   samples: How many samples.
--   period: The sum of their periods.
--   wall: The sum of their latencies.
CREATE VIEW by_line AS
WITH _keyed AS (SELECT profile, event, dso, symbol, srcline, sample_count, period, latency FROM samples)
SELECT * FROM _shares('_keyed') ORDER BY profile, event, period DESC;
