-- The weights in a table, added up by the names on their stacks. See call_tree/mod.rs of the engine for its columns.
CREATE FUNCTION _folded(weights TEXT, inlined BOOLEAN DEFAULT true, marked BOOLEAN DEFAULT false) RETURNS TABLE AS
SELECT * FROM _fold_stacks((SELECT * FROM _named_nodes($inlined, $marked)), (SELECT * FROM query_table($weights)));
