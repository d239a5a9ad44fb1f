-- Overhead and latency at each level of parallelism.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   parallelism: How many threads were running.
--   overhead_percent: Percent of the event's period: CPU time, for clock events.
--   latency_percent: Percent of the event's latency: wall-clock time, for clock events.
--   samples: How many samples.
--   period: The sum of their periods.
--   wall: The sum of their latencies.
CREATE VIEW parallelism_histogram AS
WITH _keyed AS (SELECT profile, event, parallelism, sample_count, period, latency FROM samples)
SELECT * FROM _shares('_keyed') ORDER BY profile, event, parallelism;
