-- The callees of one function. Their shares add up to the function's share with its children.
-- A stack counts once, at its innermost call of the function, and direct recursion is one call.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   callee: The function that it called. NULL for its own samples.
--   overhead_percent: Percent of the event's period.
--   latency_percent: Percent of the event's latency.
--   period: The period behind overhead_percent.
--   wall: The latency behind latency_percent.
CREATE FUNCTION callees(name TEXT) RETURNS TABLE AS
SELECT profile, event, neighbour AS callee, overhead_percent, latency_percent, period, wall
FROM _neighbour_shares($name, 'callees')
ORDER BY profile, event, period DESC;
