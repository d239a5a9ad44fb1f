-- Performance cores against efficiency cores, by symbol. A sample's core comes from its event's PMU or else from its CPU.
--
--   profile: The profile's name.
--   event_name: The event, without its PMU, so that both kinds of core share a row.
--   dso: The symbol's object.
--   symbol: The function.
--   samples: How many samples it has in all.
--   performance_period: Its period on performance cores.
--   efficiency_period: Its period on efficiency cores.
--   other_period: Its period on cores of unknown type, which is all of it on a machine that is not hybrid.
--   performance_overhead: Its percentage of the event's period on performance cores.
--   efficiency_overhead: Its percentage of the event's period on efficiency cores.
--   efficiency_share: The percentage of its own period that fell on efficiency cores.
CREATE VIEW by_core_type AS
WITH places AS (
    SELECT profile, event_name, dso, symbol, pmu, cpu, count(*) AS samples, sum(period) AS period
    FROM samples
    GROUP BY profile, event_name, dso, symbol, pmu, cpu
), typed AS (
    SELECT places.*, coalesce(pmus.core_type, cpus.core_type, 'other') AS core_type
    FROM places
    LEFT JOIN pmus ON pmus.profile = places.profile AND pmus.pmu = places.pmu
    LEFT JOIN cpus ON cpus.profile = places.profile AND cpus.cpu = places.cpu
), totals AS (
    SELECT profile, event_name, dso, symbol,
           sum(samples) AS samples,
           sum(CASE core_type WHEN 'performance' THEN period ELSE 0 END) AS performance_period,
           sum(CASE core_type WHEN 'efficiency' THEN period ELSE 0 END) AS efficiency_period,
           sum(CASE core_type WHEN 'other' THEN period ELSE 0 END) AS other_period
    FROM typed
    GROUP BY profile, event_name, dso, symbol
)
SELECT totals.*,
       100 * ratio(performance_period, sum(performance_period) OVER same_event) AS performance_overhead,
       100 * ratio(efficiency_period, sum(efficiency_period) OVER same_event) AS efficiency_overhead,
       100 * ratio(efficiency_period, performance_period + efficiency_period) AS efficiency_share
FROM totals
WINDOW same_event AS (PARTITION BY profile, event_name);
