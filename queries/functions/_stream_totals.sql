-- Each event's samples by stream, of both kinds. Branch stacks are nearly all distinct, so each is turned
-- into its stream as it is scanned, and only that is joined.
CREATE FUNCTION _stream_totals(old TEXT, new TEXT, depth BIGINT, key TEXT, aliases TEXT[]) RETURNS TABLE AS
WITH _chosen AS (
  SELECT * FROM compared_samples WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
), _paths AS (
  SELECT profile, event, is_shown, samples, period, 'branches' AS kind, path
  FROM (
    SELECT profile, event, is_shown, branch_stack_id, sum(sample_count) AS samples, sum(period) AS period
    FROM _chosen WHERE branch_stack_id IS NOT NULL GROUP BY 1, 2, 3, 4
  ) JOIN (
    SELECT branch_stack_id, stream_of(entries, $depth, $key, $aliases) AS path
    FROM _packed_branch_stacks WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
  ) USING (branch_stack_id)
  UNION ALL
  SELECT profile, event, is_shown, samples, period, 'stacks' AS kind, path
  FROM (
    SELECT profile, event, is_shown, stack_id, sum(sample_count) AS samples, sum(period) AS period FROM _chosen GROUP BY 1, 2, 3, 4
  ) JOIN (
    SELECT stack_id, stream_of(entries, $depth, $key, $aliases) AS path
    FROM stacks WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
  ) USING (stack_id)
)
SELECT profile, event, kind, is_shown, path['stream_key'] AS stream_key, min(path['lines']) AS lines,
       sum(samples) AS samples, sum(period) AS period,
       sum(samples * path['cycles']) AS cycles, sum(samples) FILTER (WHERE path['cycles'] IS NOT NULL) AS timed_samples,
       sum(samples * path['trips']) AS trips,
       sum(samples * path['items']) AS items, sum(samples * path['items_with_lines']) AS items_with_lines
FROM _paths
GROUP BY 1, 2, 3, 4, 5;
