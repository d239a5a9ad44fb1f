-- The callees of one function. Their shares add up to the function's share with its children.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   callee: The function that it called. NULL for its own samples.
--   overhead: Percent of the event's period.
--   latency: Percent of the event's latency.
--   period: The period behind overhead.
--   wall: The latency behind latency.
--   overhead_percent: The same as overhead.
--   latency_percent: The same as latency, which in samples is not a percentage.
CREATE FUNCTION callees(name TEXT) RETURNS TABLE AS
SELECT s.profile, event, callee(stack, $name) AS callee,
       100 * ratio(sum(period), total_period) AS overhead,
       100 * ratio(sum(wall), total_wall) AS latency,
       sum(period) AS period,
       sum(wall) AS wall,
       100 * ratio(sum(period), total_period) AS overhead_percent,
       100 * ratio(sum(wall), total_wall) AS latency_percent
FROM _stack_totals s JOIN stacks k ON k.stack_id = s.stack_id
WHERE under(stack, $name)
GROUP BY s.profile, event, callee, total_period, total_wall
ORDER BY profile, event, period DESC;
