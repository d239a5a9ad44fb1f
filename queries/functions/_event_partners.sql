-- The events of two sides in the order that diff warns of them, and what each can be compared by.
CREATE FUNCTION _event_partners(old TEXT, new TEXT, kind TEXT) RETURNS TABLE AS
SELECT profile, event_name, has_partner, stream_kind IS NOT NULL AS has_streams, has_switches, other_format
FROM _compared_events($old, $new, $kind) JOIN (SELECT profile, has_switches, nullif(format, 'perf') AS other_format FROM profiles) USING (profile)
ORDER BY is_new, profile, position;
