-- Each function's own share, and its share with all that it calls. Recursion counts once. Self stays
-- with the real function, so an inlined one has only children.
--
--   profile: The profile's name.
--   event: The event that the shares are of.
--   dso: The object's short name.
--   symbol: The function, or dso+0xoffset if it has no name.
--   signature: The function with its parameters.
--   children: Percent of the event's period with the function anywhere on the stack.
--   self: Percent of the event's period in the function itself.
--   latency_children: As children, for latency.
--   latency_self: As self, for latency.
--   children_period: The period behind children.
--   self_period: The period behind self.
CREATE VIEW self_and_children AS
WITH located AS (
  SELECT s.profile, event, location_id, total_period, total_wall,
         sum(period) AS children_period,
         sum(wall) AS children_wall,
         sum(CASE WHEN call_depth = 0 AND NOT inlined THEN period ELSE 0 END) AS self_period,
         sum(CASE WHEN call_depth = 0 AND NOT inlined THEN wall ELSE 0 END) AS self_wall
  FROM _stack_totals s JOIN frames f ON f.stack_id = s.stack_id
  WHERE is_first
  GROUP BY s.profile, event, location_id, total_period, total_wall
)
SELECT t.profile, event, dso, name AS symbol, signature,
       100 * ratio(sum(children_period), total_period) AS children,
       100 * ratio(sum(self_period), total_period) AS self,
       100 * ratio(sum(children_wall), total_wall) AS latency_children,
       100 * ratio(sum(self_wall), total_wall) AS latency_self,
       sum(children_period) AS children_period,
       sum(self_period) AS self_period
FROM located t JOIN locations l ON l.profile = t.profile AND l.location_id = t.location_id
GROUP BY t.profile, event, dso, name, signature, total_period, total_wall
ORDER BY profile, event, children_period DESC;
