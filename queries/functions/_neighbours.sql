-- The reports callers and callees. Without a symbol, it takes the function that ran most or whose direct callees did.
CREATE FUNCTION _neighbours(symbol TEXT, top BIGINT, of_callers BOOLEAN, pooled BOOLEAN DEFAULT false) RETURNS TABLE AS
WITH _weights AS (
  SELECT profile, event_name, stack_id, count(*) AS samples, sum(period) AS period FROM samples GROUP BY 1, 2, 3
), _weighed AS (
  SELECT pooled_profile(profile, $pooled) AS profile, event_name, call_stack, stack, samples, period
  FROM _weights JOIN stacks USING (profile, stack_id)
), _chosen AS (
  SELECT profile, event_name,
         coalesce(nullif(_function_name($symbol), ''), first_value(name ORDER BY period DESC, name)) AS symbol
  FROM (
    SELECT profile, event_name, call_stack[CASE WHEN $of_callers THEN 1 ELSE 2 END] AS name, sum(period) AS period
    FROM _weighed GROUP BY 1, 2, 3
  )
  WHERE name IS NOT NULL OR $symbol <> ''
  GROUP BY 1, 2
), _pairs AS (
  SELECT profile, event_name, symbol,
         CASE WHEN $of_callers THEN caller(stack, symbol) ELSE callee(stack, symbol) END AS neighbour,
         sum(samples) AS samples, sum(period) AS period
  FROM _chosen JOIN _weighed USING (profile, event_name)
  WHERE under(stack, symbol)
  GROUP BY 1, 2, 3, 4
)
SELECT 100 * ratio(period, sum(period) OVER (PARTITION BY profile, event_name)) AS percent,
       samples, neighbour, symbol, event_name, profile
FROM _pairs
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY period DESC, neighbour) <= $top;
