-- Overhead and latency of each function, by its own samples.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   dso: The object's short name.
--   symbol: The function. NULL gathers the unresolved addresses of an object.
--   signature: The function with its parameters.
--   overhead_percent: Percent of the event's period: CPU time, for clock events.
--   latency_percent: Percent of the event's latency: wall-clock time, for clock events.
--   samples: How many samples.
--   period: The sum of their periods.
--   wall: The sum of their latencies.
CREATE VIEW by_symbol AS
WITH _keyed AS (SELECT profile, event, dso, symbol, signature, sample_count, period, latency FROM samples)
SELECT * FROM _shares('_keyed') ORDER BY profile, event, period DESC;
