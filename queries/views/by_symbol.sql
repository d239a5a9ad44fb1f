-- Overhead and latency of each function, by its own samples.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   dso: The object's short name.
--   symbol: The function. NULL gathers the unresolved addresses of an object.
--   signature: The function with its parameters.
--   overhead: Percent of the event's period: CPU time, for clock events.
--   latency: Percent of the event's latency: wall-clock time, for clock events.
--   samples: How many samples.
--   period: The sum of their periods.
--   wall: The sum of their latencies.
--   overhead_percent: The same as overhead.
--   latency_percent: The same as latency, which in samples is not a percentage.
CREATE VIEW by_symbol AS
SELECT profile, event, dso, symbol, signature,
       100 * ratio(sum(period), sum(sum(period)) OVER per_event) AS overhead,
       100 * ratio(sum(latency), sum(sum(latency)) OVER per_event) AS latency,
       count(*) AS samples,
       sum(period) AS period,
       sum(latency) AS wall,
       100 * ratio(sum(period), sum(sum(period)) OVER per_event) AS overhead_percent,
       100 * ratio(sum(latency), sum(sum(latency)) OVER per_event) AS latency_percent
FROM samples
GROUP BY profile, event, dso, symbol, signature
WINDOW per_event AS (PARTITION BY profile, event)
ORDER BY profile, event, period DESC;
