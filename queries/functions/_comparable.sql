-- One row that is true, or else an error that says why two sides cannot be compared.
-- kind is the kind of stream that is asked for, or NULL if none is.
CREATE FUNCTION _comparable(old TEXT, new TEXT, kind TEXT) RETURNS TABLE AS
WITH _side_events AS (
  SELECT string_agg(DISTINCT event_name, ', ' ORDER BY event_name) FILTER (WHERE NOT is_new) AS old_events,
         string_agg(DISTINCT event_name, ', ' ORDER BY event_name) FILTER (WHERE is_new) AS new_events,
         bool_or(has_partner) AS has_pair,
         bool_or(has_partner AND stream_kind IS NOT NULL) AS has_streams,
         min(profile) FILTER (WHERE has_partner AND NOT has_branches) AS without_branches,
         min(profile) FILTER (WHERE has_partner AND NOT has_stacks) AS without_stacks,
         min(profile) FILTER (WHERE has_partner AND NOT has_branches AND NOT has_stacks) AS without_either
  FROM _compared_events($old, $new, $kind)
), _open_profiles AS (
  SELECT string_agg(profile, ', ' ORDER BY profile) AS names FROM (SELECT profile FROM profiles ORDER BY 1 LIMIT 20)
)
SELECT _refuse(CASE
  WHEN old_events IS NULL OR new_events IS NULL THEN
    concat('no open profile is named or labelled ''', CASE WHEN old_events IS NULL THEN $old ELSE $new END, '''; ',
           coalesce('use one of: ' || names, 'open the profiles first, as in: perfql old=a.data new=b.data'))
  WHEN NOT has_pair THEN
    concat('no event has a partner: ', $old, ' has ', old_events, ', and ', $new, ' has ', new_events,
           '; record both with the same -e')
  WHEN $kind IS NULL OR has_streams THEN NULL
  WHEN $kind NOT IN ('auto', 'branches', 'stacks') THEN
    concat('there are no streams of kind ''', $kind, '''; use ''auto'', ''branches'' or ''stacks''')
  WHEN $kind = 'branches' THEN without_branches || ' has no branch stacks; record it with perfql record -b'
  WHEN $kind = 'stacks' THEN without_stacks || ' has no call stacks; record it with perfql record -g'
  ELSE coalesce(without_either || ' has neither branch stacks nor call stacks',
                without_branches || ' has no branch stacks, and ' || without_stacks || ' has no call stacks')
       || '; record both sides with perfql record -g, or both with -b'
END) AS is_comparable
FROM _side_events CROSS JOIN _open_profiles;
