-- stack_nodes, as _fold_stacks and _merge_stacks take them. marked adds the endings that a flame graph colors by.
-- entries => false leaves out glibc's outermost frames, which unwound waits have and frame pointers do not reach.
CREATE FUNCTION _named_nodes(
  inlined BOOLEAN DEFAULT true, marked BOOLEAN DEFAULT false, hide_unresolved BOOLEAN DEFAULT false, own_frames BOOLEAN DEFAULT false,
  entries BOOLEAN DEFAULT true
) RETURNS TABLE AS
SELECT node_id, parent_id, CASE
    WHEN NOT $entries AND depth < 2 AND regexp_like(symbol, '^(_start|_*(GI___)?clone3?|__libc_start_main.*)$') THEN array_pop_back([name])
    WHEN $hide_unresolved AND symbol IS NULL OR $own_frames AND NOT $inlined AND is_runtime THEN array_pop_back([name])
    WHEN $own_frames AND $inlined THEN CASE WHEN $marked THEN own_marked_names ELSE own_names END
    WHEN $inlined AND $marked THEN marked_names
    WHEN $inlined THEN names
    WHEN $marked AND mode = 'kernel' THEN [name || '_[k]']
    ELSE [name]
  END AS names
FROM stack_nodes;
