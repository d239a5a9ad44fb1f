-- The events of a profile or, for NULL, those of all profiles by event_name, in the header's order.
CREATE FUNCTION _event_facts(profile TEXT DEFAULT NULL) RETURNS TABLE AS
SELECT CASE WHEN $profile IS NULL THEN event_name ELSE event END AS name, max(field_names) AS field_names, max(role) AS role,
       max(unit) AS unit, bit_or(flags) AS flags, bool_and(has_stacks) AS has_stacks, max(sample_freq) AS sample_freq,
       max(event_name) AS event_name, count(*) AS profiles
FROM events WHERE $profile IS NULL OR profile = $profile
GROUP BY 1 ORDER BY min(position), 1;
