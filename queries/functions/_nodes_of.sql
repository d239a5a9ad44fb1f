-- The call tree of a profile or, for NULL, of all, with the location_id of each node's frames, innermost first.
CREATE FUNCTION _nodes_of(profile TEXT DEFAULT NULL, inlined BOOLEAN DEFAULT true) RETURNS TABLE AS
SELECT node_id, parent_id, CASE WHEN $inlined THEN location_ids ELSE [location_id] END AS location_ids
FROM stack_nodes WHERE $profile IS NULL OR profile = $profile;
