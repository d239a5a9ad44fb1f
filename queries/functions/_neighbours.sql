-- The direct callers or callees of a function, for each profile and event. In the row whose neighbour is NULL, the function
-- is outermost, or is itself running. The table weights has profile, event, stack_id and up to three
-- numbers, and roots has the function, as root, and may have profile and event.
CREATE FUNCTION _neighbours(weights TEXT, roots TEXT, direction TEXT) RETURNS TABLE AS
SELECT *, CASE WHEN depth = 1 THEN name END AS neighbour
FROM _merge_stacks(
  (SELECT * FROM _named_nodes()),
  (SELECT * FROM query_table($weights)),
  (SELECT *, $direction AS direction, 2 AS levels FROM query_table($roots))
);
