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
WITH own AS (
  SELECT profile, event, dso, symbol, signature, symbol_address, sum(period) AS period, sum(latency) AS wall
  FROM samples GROUP BY ALL
), below AS (
  SELECT s.profile, event, f.dso, name, f.signature, sum(period) AS period, sum(latency) AS wall
  FROM samples s JOIN frames f ON f.stack_id = s.stack_id
  WHERE is_first
  GROUP BY ALL
), merged AS (
  SELECT profile, event, dso, name, signature,
         sum(children_period) AS children_period, sum(children_wall) AS children_wall,
         sum(self_period) AS self_period, sum(self_wall) AS self_wall
  FROM (
    SELECT profile, event, dso, name, signature,
           period AS children_period, wall AS children_wall, 0 AS self_period, 0 * wall AS self_wall
    FROM below
    UNION ALL
    SELECT profile, event, dso, coalesce(symbol, coalesce(dso || '+', '') || '0x' || to_hex(symbol_address)), signature,
           0, 0 * wall, period, wall
    FROM own
  )
  GROUP BY ALL
)
SELECT profile, event, dso, name AS symbol, signature,
       100 * ratio(children_period, total_period) AS children,
       100 * ratio(self_period, total_period) AS self,
       100 * ratio(children_wall, total_wall) AS latency_children,
       100 * ratio(self_wall, total_wall) AS latency_self,
       children_period,
       self_period
FROM (
  SELECT *, sum(self_period) OVER of_event AS total_period, sum(self_wall) OVER of_event AS total_wall
  FROM merged WINDOW of_event AS (PARTITION BY profile, event)
)
WHERE name IS NOT NULL
ORDER BY profile, event, children_period DESC;
