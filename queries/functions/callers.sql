-- The callers of one function. Their shares add up to the function's share with its children.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   caller: The function that called it. NULL where it is the outermost frame.
--   overhead: Percent of the event's period.
--   latency: Percent of the event's latency.
--   period: The period behind overhead.
--   wall: The latency behind latency.
--   overhead_percent: The same as overhead.
--   latency_percent: The same as latency, which in samples is not a percentage.
CREATE FUNCTION callers(name TEXT) RETURNS TABLE AS
SELECT s.profile, event, caller(stack, $name) AS caller,
       100 * ratio(sum(period), total_period) AS overhead,
       100 * ratio(sum(wall), total_wall) AS latency,
       sum(period) AS period,
       sum(wall) AS wall,
       100 * ratio(sum(period), total_period) AS overhead_percent,
       100 * ratio(sum(wall), total_wall) AS latency_percent
FROM _stack_totals s JOIN stacks k ON k.stack_id = s.stack_id
WHERE under(stack, $name)
GROUP BY s.profile, event, caller, total_period, total_wall
ORDER BY profile, event, period DESC;
