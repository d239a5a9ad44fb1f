-- _folded for two sides, under the names that hold across runs and builds. A side of several runs counts as their mean.
CREATE FUNCTION _folded_sides(
  weights TEXT, inlined BOOLEAN, marked BOOLEAN, hide_unresolved BOOLEAN,
  old TEXT, new TEXT, old_runs BIGINT, new_runs BIGINT, normalize BOOLEAN, own_frames BOOLEAN DEFAULT false
) RETURNS TABLE AS
SELECT * REPLACE (old * CASE WHEN $normalize THEN ratio(sum(new) OVER (), sum(old) OVER ()) ELSE 1 END AS old)
FROM (
  SELECT _stable_frames(stack, (SELECT flatten(array_agg([old_name, new_name])) FROM _renamed_objects($old, $new))) AS stack,
         CASE WHEN in_profiles(profile, $old) THEN ratio(weight, $old_runs) ELSE 0 END AS old,
         CASE WHEN in_profiles(profile, $new) THEN ratio(weight, $new_runs) ELSE 0 END AS new,
         * EXCLUDE (stack)
  FROM _folded($weights, $inlined, $marked, $hide_unresolved, $own_frames)
);
