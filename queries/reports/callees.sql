-- What a function calls.
--
--   $symbol = '': The function. By default, the one whose direct callees ran most.
--   $top = 20: How many rows for each profile and event.
--   percent: The share of all that was sampled in or under the function.
--   samples: How many samples.
--   callee: The function that it called, or NULL for its own code.
--   symbol: The function.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: no stack holds that function. Check its name with hot_functions, and record with -g.
WITH weights AS (
  SELECT profile, event_name, stack_id, count(*) AS samples, sum(period) AS period FROM samples GROUP BY 1, 2, 3
), weighed AS (
  SELECT profile, event_name, call_stack, stack, samples, period FROM weights JOIN stacks USING (profile, stack_id)
), chosen AS (
  SELECT profile, event_name,
         coalesce(nullif($symbol, ''), first_value(name ORDER BY period DESC, name)) AS symbol
  FROM (SELECT profile, event_name, call_stack[2] AS name, sum(period) AS period FROM weighed GROUP BY 1, 2, 3)
  WHERE name IS NOT NULL OR $symbol <> ''
  GROUP BY 1, 2
), pairs AS (
  SELECT profile, event_name, symbol, callee(stack, symbol) AS callee, sum(samples) AS samples, sum(period) AS period
  FROM chosen JOIN weighed USING (profile, event_name)
  WHERE under(stack, symbol)
  GROUP BY 1, 2, 3, 4
)
SELECT 100 * ratio(period, sum(period) OVER (PARTITION BY profile, event_name)) AS percent,
       samples, callee, symbol, event_name, profile
FROM pairs
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY period DESC, callee) <= $top
ORDER BY profile, event_name, percent DESC, callee;
