-- The weights in a table, added up by the names on their stacks. See call_tree/mod.rs of the engine for its columns.
CREATE FUNCTION _folded(
  weights TEXT, inlined BOOLEAN, marked BOOLEAN, hide_unresolved BOOLEAN, own_frames BOOLEAN DEFAULT false, min_percent DOUBLE DEFAULT 0
) RETURNS TABLE AS
SELECT * FROM _fold_stacks(
  (SELECT * FROM _named_nodes($inlined, $marked, $hide_unresolved, $own_frames)), (SELECT * FROM query_table($weights)),
  (SELECT $min_percent AS min_percent)
);
