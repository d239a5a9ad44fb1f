-- The callees of one function. Their shares add up to the function's share with its children.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   callee: The function that it called. NULL for its own samples.
--   overhead_percent: Percent of the event's period.
--   latency_percent: Percent of the event's latency.
--   period: The period behind overhead_percent.
--   wall: The latency behind latency_percent.
CREATE FUNCTION callees(name TEXT) RETURNS TABLE AS
SELECT s.profile, event, callee(stack, $name) AS callee,
       100 * ratio(sum(period), total_period) AS overhead_percent,
       100 * ratio(sum(wall), total_wall) AS latency_percent,
       sum(period) AS period,
       sum(wall) AS wall
FROM _stack_totals s JOIN stacks k ON k.stack_id = s.stack_id
WHERE under(stack, $name)
GROUP BY s.profile, event, callee, total_period, total_wall
ORDER BY profile, event, period DESC;
