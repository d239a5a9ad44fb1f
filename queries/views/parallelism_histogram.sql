-- Overhead and latency at each level of parallelism.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   parallelism: How many threads were running.
--   overhead: Percent of the event's period: CPU time, for clock events.
--   latency: Percent of the event's latency: wall-clock time, for clock events.
--   samples: How many samples.
--   period: The sum of their periods.
--   wall: The sum of their latencies.
--   overhead_percent: The same as overhead.
--   latency_percent: The same as latency, which in samples is not a percentage.
CREATE VIEW parallelism_histogram AS
SELECT profile, event, parallelism,
       100 * ratio(sum(period), sum(sum(period)) OVER per_event) AS overhead,
       100 * ratio(sum(latency), sum(sum(latency)) OVER per_event) AS latency,
       count(*) AS samples,
       sum(period) AS period,
       sum(latency) AS wall,
       100 * ratio(sum(period), sum(sum(period)) OVER per_event) AS overhead_percent,
       100 * ratio(sum(latency), sum(sum(latency)) OVER per_event) AS latency_percent
FROM samples
GROUP BY profile, event, parallelism
WINDOW per_event AS (PARTITION BY profile, event)
ORDER BY profile, event, parallelism;
