-- The instructions of a function, each with its share of the function's samples: what `perfql annotate` shows. To filter
-- the samples, put a WITH clause named samples before the call.
--
--   *: As in instructions.
--   event: The event that the shares are of.
--   samples: How many samples.
--   percent: The share of the function's period.
--   latency_percent: The share of the function's latency. NULL without context switches.
CREATE FUNCTION annotation(name TEXT) RETURNS TABLE AS
WITH _hits AS (
  SELECT profile, event, dso_path, signature, symbol_start, dso_offset,
         count(*) AS samples, sum(period) AS period, sum(latency) AS wall
  FROM samples WHERE symbol = $name GROUP BY ALL
), _totals AS (
  SELECT profile, event, dso_path, signature, symbol_start, sum(period) AS period, sum(wall) AS wall FROM _hits GROUP BY ALL
), _code AS (
  -- Two objects may have been mapped from one path, with the same code.
  SELECT DISTINCT * FROM instructions WHERE symbol = $name
)
SELECT i.*, t.event, coalesce(h.samples, 0) AS samples,
       100 * ratio(coalesce(h.period, 0), t.period) AS percent,
       100 * ratio(coalesce(h.wall, 0), t.wall) AS latency_percent
FROM _totals t
JOIN _code i ON i.profile = t.profile AND i.dso_path = t.dso_path AND i.signature = t.signature AND i.symbol_start = t.symbol_start
LEFT JOIN _hits h ON h.profile = t.profile AND h.event = t.event AND h.dso_path = t.dso_path AND h.signature = t.signature
  AND h.symbol_start = t.symbol_start AND h.dso_offset = i.dso_offset;
