-- The call tree by function, one for each profile. Each node comes before its children, and those heaviest first.
--
--   weight      'period', 'latency' or 'samples'; or the time of 'wall' or 'off_cpu', as for a flame graph
--   event       By default the format's own, or the one that measures time, or else the first that was recorded
--   direction   'callees' goes from the outermost frame inward; 'callers' is the inverted tree; 'flat' has each
--               function once, at depth 0, and counts recursion once
--   root        Only this function, with its callees or callers. A stack counts from its innermost call of it,
--               and direct recursion is one call
--   min_percent Leaves out smaller nodes, whose weight stays in their parents' totals
--   inlined     false leaves inlined functions out, and reads no debug information
--   pooled      Whether all profiles count as one. Events of different names still have a tree each, and snapshots give
--               their mean
--   own_frames  true folds away the frames of runtime_rules
--   under       A list of names from the top. Only they and the nodes beneath the last are given, and min_percent is of that one
--   offsets     false names a frame that has no function by its object alone
--   marked      true adds _[i] to the names of inlined frames, and _[k] to the kernel's
--
-- The other arguments are those of filtered_samples. 'wall' and 'off_cpu' take only comms, pid, tid and time. 'wall'
-- leaves out glibc's outermost frames, such as clone3, which only the stacks of waits would have.
--
--   profile: The profile's name.
--   event_name: The event. NULL for 'wall' and 'off_cpu'.
--   node_id: A hash of the profile's name, the event and the names that lead here.
--   parent_id: NULL at the top.
--   depth: 0 at the top.
--   name: The function, as in a stack.
--   self: The weight of the stacks that end here. Latency is rounded.
--   total: self, and that of all the nodes beneath.
--   percent: The total, as a percentage of all that passes the filters.
CREATE FUNCTION call_tree(
  weight TEXT DEFAULT 'period', event TEXT DEFAULT NULL, direction TEXT DEFAULT 'callees', root TEXT DEFAULT NULL,
  min_percent DOUBLE DEFAULT 0, inlined BOOLEAN DEFAULT true, pooled BOOLEAN DEFAULT false,
  comms ANY DEFAULT NULL, dsos ANY DEFAULT NULL, symbols ANY DEFAULT NULL, pid ANY DEFAULT NULL, tid ANY DEFAULT NULL,
  symbol_filter TEXT DEFAULT NULL, parallelism TEXT DEFAULT NULL, socket_filter BIGINT DEFAULT NULL,
  parent TEXT DEFAULT '^sys_|^do_page_fault', exclude_other BOOLEAN DEFAULT false,
  cpu TEXT DEFAULT NULL, time TEXT DEFAULT NULL, hide_unresolved BOOLEAN DEFAULT false, tags ANY DEFAULT NULL,
  own_frames BOOLEAN DEFAULT false, under ANY DEFAULT NULL, offsets BOOLEAN DEFAULT true, marked BOOLEAN DEFAULT false
) RETURNS TABLE AS
WITH _weights AS (
  WITH samples AS (
    SELECT * FROM filtered_samples($comms, $dsos, $symbols, $pid, $tid, $symbol_filter, $parallelism, $socket_filter, $parent,
                                   $exclude_other, $cpu, $time, $hide_unresolved, 'relative', $tags)
    WHERE $event IS NULL OR event = $event OR event_name = $event
  )
  SELECT profile, event_name, stack_id, leaf, weight FROM _samples_by_stack($weight)
  UNION ALL
  SELECT profile, NULL, stack_id, leaf, CAST(weight AS DOUBLE) FROM _time_by_stack($weight, $time, $comms, $pid, $tid)
), _chosen AS (
  SELECT profile, first_value(event_name ORDER BY NOT is_default, role <> 'time', role = 'scheduler', position, event_name) AS event_name
  FROM events
  WHERE role <> 'bookkeeping' AND ($event IS NULL OR event = $event OR event_name = $event) OR $weight IN ('wall', 'off_cpu')
  GROUP BY 1
)
SELECT profile, event_name, node_id, parent_id, depth, name,
       CAST(round(self_weight) AS BIGINT) AS self, CAST(round(total_weight) AS BIGINT) AS total,
       100 * ratio(total_weight, whole_weight) AS percent
FROM _merge_stacks(
  (SELECT * FROM _named_nodes($inlined, $marked, $hide_unresolved, $own_frames, $weight <> 'wall')),
  (SELECT pooled_profile(profile, $pooled) AS profile, event_name, stack_id,
          CASE WHEN $own_frames AND leaf IS NULL AND is_runtime THEN '[runtime]' ELSE leaf END AS leaf,
          CASE WHEN $pooled THEN weight / coalesce(snapshots, 1) ELSE weight END AS weight
   FROM _weights
   LEFT JOIN (SELECT stack_id, is_runtime FROM frames WHERE $own_frames AND is_own_leaf) USING (stack_id)
   LEFT JOIN (SELECT event_name, snapshots FROM _event_scales(true) WHERE $pooled) USING (event_name)),
  (SELECT pooled_profile(profile, $pooled) AS profile, CASE WHEN $weight NOT IN ('wall', 'off_cpu') THEN event_name END AS event_name,
          $direction AS direction, _function_name($root) AS root, $min_percent AS min_percent, $under AS under, $offsets AS offsets
   FROM (SELECT count(*) AS chosen FROM _chosen) LEFT JOIN _chosen ON true
   WHERE _refuse(CASE
     WHEN coalesce($weight, '') NOT IN ('period', 'latency', 'samples', 'wall', 'off_cpu')
       THEN 'weight is ''period'', ''latency'', ''samples'', ''wall'' or ''off_cpu'', not ''' || coalesce($weight, '') || ''''
     WHEN $weight IN ('wall', 'off_cpu') AND ($exclude_other OR $hide_unresolved OR $dsos IS NOT NULL OR $symbols IS NOT NULL
       OR $socket_filter IS NOT NULL OR $tags IS NOT NULL OR coalesce($event, $symbol_filter, $parallelism, $cpu) IS NOT NULL)
       THEN 'the weight ''' || $weight || ''' is not made of samples, so it takes only the filters comms, pid, tid and time'
     WHEN $event IS NOT NULL AND chosen = 0 THEN 'there is no event ' || $event || '; the table events lists them'
   END))
);
