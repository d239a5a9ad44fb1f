-- The events on each side of a comparison. They pair by event_name, and a profile may be on both sides.
-- stream_kind is the kind of stream that all the events of that name have, if there is one.
CREATE FUNCTION _compared_events(old TEXT, new TEXT, kind TEXT DEFAULT 'auto') RETURNS TABLE AS
SELECT profile, event, event_name, position, is_new, has_branches, has_stacks,
       bool_or(is_new) OVER pair AND bool_or(NOT is_new) OVER pair AS has_partner,
       CASE WHEN $kind IN ('auto', 'branches') AND bool_and(has_branches) OVER pair THEN 'branches'
            WHEN $kind IN ('auto', 'stacks') AND bool_and(has_stacks) OVER pair THEN 'stacks'
       END AS stream_kind
FROM (
  SELECT *, false AS is_new FROM events WHERE in_profiles(profile, $old)
  UNION ALL
  SELECT *, true AS is_new FROM events WHERE in_profiles(profile, $new)
)
WHERE role <> 'bookkeeping'
WINDOW pair AS (PARTITION BY event_name);
