-- Overhead and latency of each CPU. Samples of one command say their CPU only with perf record --sample-cpu.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   cpu: The CPU.
--   socket: Its socket.
--   overhead_percent: Percent of the event's period: CPU time, for clock events.
--   latency_percent: Percent of the event's latency: wall-clock time, for clock events.
--   samples: How many samples.
--   period: The sum of their periods.
--   wall: The sum of their latencies.
CREATE VIEW by_cpu AS
WITH _keyed AS (SELECT profile, event, cpu, socket, sample_count, period, latency FROM samples)
SELECT * FROM _shares('_keyed') ORDER BY profile, event, period DESC;
