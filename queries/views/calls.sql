-- Who calls whom, with the share of the samples under each call. Filter on callee for a function's
-- callers, or on caller for its callees. A call counts once in a stack, however deep the recursion.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   caller: The calling function.
--   callee: The function that it called, or had inlined.
--   overhead_percent: Percent of the event's period.
--   latency_percent: Percent of the event's latency.
--   period: The period behind overhead_percent.
--   wall: The latency behind latency_percent.
CREATE VIEW calls AS
WITH edges AS (
  SELECT s.profile, event, period, wall, total_period, total_wall, unnest(calls_in(stack)) AS edge
  FROM _stack_totals s JOIN stacks k ON k.stack_id = s.stack_id
)
SELECT profile, event, edge['caller'] AS caller, edge['callee'] AS callee,
       100 * ratio(sum(period), total_period) AS overhead_percent,
       100 * ratio(sum(wall), total_wall) AS latency_percent,
       sum(period) AS period,
       sum(wall) AS wall
FROM edges
GROUP BY profile, event, caller, callee, total_period, total_wall
ORDER BY profile, event, period DESC;
