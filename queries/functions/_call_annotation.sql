-- As annotation, for a function whose samples are all in its callees. Each call has the samples beneath it.
CREATE FUNCTION _call_annotation(name TEXT) RETURNS TABLE AS
WITH _hits AS (
  SELECT s.profile, event, f.dso_path, f.signature, f.symbol_start, f.dso_offset AS return_offset,
         count(*) AS samples, sum(period) AS period, sum(latency) AS wall
  FROM samples s JOIN frames f ON f.stack_id = s.stack_id
  WHERE f.symbol = $name AND is_first_copy AND NOT inlined GROUP BY ALL
), _totals AS (
  SELECT profile, event, dso_path, signature, symbol_start, sum(period) AS period, sum(wall) AS wall FROM _hits GROUP BY ALL
), _code AS (
  SELECT DISTINCT * FROM _caller_instructions WHERE symbol = $name
)
SELECT i.*, t.event, coalesce(h.samples, 0) AS samples,
       100 * ratio(coalesce(h.period, 0), t.period) AS percent,
       100 * ratio(coalesce(h.wall, 0), t.wall) AS latency_percent
FROM _totals t
JOIN _code i ON i.profile = t.profile AND i.dso_path = t.dso_path AND i.signature = t.signature AND i.symbol_start = t.symbol_start
LEFT JOIN _hits h ON h.profile = t.profile AND h.event = t.event AND h.dso_path = t.dso_path AND h.signature = t.signature
  AND h.symbol_start = t.symbol_start AND h.return_offset = i.dso_offset + CAST(i.size AS BIGINT UNSIGNED);
