-- The callers of one function. Their shares add up to the function's share with its children.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   caller: The function that called it. NULL where it is the outermost frame.
--   overhead_percent: Percent of the event's period.
--   latency_percent: Percent of the event's latency.
--   period: The period behind overhead_percent.
--   wall: The latency behind latency_percent.
CREATE FUNCTION callers(name TEXT) RETURNS TABLE AS
SELECT s.profile, event, caller(stack, $name) AS caller,
       100 * ratio(sum(period), total_period) AS overhead_percent,
       100 * ratio(sum(wall), total_wall) AS latency_percent,
       sum(period) AS period,
       sum(wall) AS wall
FROM _stack_totals s JOIN stacks k ON k.stack_id = s.stack_id
WHERE under(stack, $name)
GROUP BY s.profile, event, caller, total_period, total_wall
ORDER BY profile, event, period DESC;
