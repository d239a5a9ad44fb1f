-- The reports callers and callees. Without a symbol, it takes the function that ran most or whose direct callees did.
CREATE FUNCTION _top_neighbours(symbol TEXT, top BIGINT, direction TEXT, pooled BOOLEAN) RETURNS TABLE AS
WITH _weights AS (
  SELECT pooled_profile(profile, $pooled) AS profile, event_name AS event, stack_id, sum(period) AS period, sum(sample_count) AS samples
  FROM samples GROUP BY 1, 2, 3
), _hottest AS (
  SELECT profile, event, name, sum(total_period) AS period
  FROM _merge_stacks(
    (SELECT * FROM _named_nodes(false) WHERE $symbol = ''), (SELECT * FROM _weights WHERE $symbol = ''),
    (SELECT 'callers' AS direction, 2 AS levels)
  )
  WHERE depth = CASE $direction WHEN 'callers' THEN 0 ELSE 1 END GROUP BY 1, 2, 3
), _roots AS (
  SELECT profile, event, first_value(name ORDER BY period DESC, name) AS root FROM _hottest WHERE name IS NOT NULL GROUP BY 1, 2
  UNION ALL
  SELECT DISTINCT pooled_profile(profile, $pooled), event_name, _function_name($symbol) FROM events WHERE $symbol <> ''
), _sums AS (
  SELECT profile, event, neighbour, CASE depth WHEN 0 THEN self_period ELSE total_period END AS period,
         CASE depth WHEN 0 THEN self_samples ELSE total_samples END AS samples,
         max(CASE depth WHEN 0 THEN name END) OVER (PARTITION BY profile, event) AS symbol
  FROM _neighbours('_weights', '_roots', $direction)
)
SELECT 100 * ratio(period, sum(period) OVER (PARTITION BY profile, event)) AS percent,
       nullif(samples, 0) AS samples, neighbour, symbol, event AS event_name, profile
FROM _sums
WHERE samples > 0 OR period > 0
QUALIFY row_number() OVER (PARTITION BY profile, event ORDER BY period DESC, neighbour) <= $top;
