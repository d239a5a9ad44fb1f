-- Overhead and latency of each thread.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   pid: The process id.
--   tid: The thread id.
--   utid: The life of the thread, as in threads.
--   comm: Its last name.
--   overhead_percent: Percent of the event's period: CPU time, for clock events.
--   latency_percent: Percent of the event's latency: wall-clock time, for clock events.
--   samples: How many samples.
--   period: The sum of their periods.
--   wall: The sum of their latencies.
CREATE VIEW by_thread AS
WITH _keyed AS (SELECT profile, event, pid, tid, utid, last_comm AS comm, sample_count, period, latency FROM samples)
SELECT * FROM _shares('_keyed') ORDER BY profile, event, period DESC;
