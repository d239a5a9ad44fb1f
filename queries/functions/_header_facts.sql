-- What a report must know of a profile's header or, for NULL, of all profiles as one. A pool has a column only if all can fill it.
CREATE FUNCTION _header_facts(profile TEXT DEFAULT NULL) RETURNS TABLE AS
SELECT bool_and(has_switches) AS has_switches, bool_or(has_stacks) AS has_stacks, bool_and(has_branches) AS has_branches,
       bool_and(has_cpus) AS has_cpus, bool_and(has_counters) AS has_counters, max(cpus_available) AS cpus,
       bool_or(has_threads) AS has_threads, bool_or(has_objects) AS has_objects, min(nullif(format, 'perf')) AS other_format,
       -- The keys are joined as text, since array_agg of lists takes time by the square of the number of profiles.
       array_to_string(array_distinct(string_to_array(string_agg(nullif(array_to_string(tag_keys, chr(10)), ''), chr(10)), chr(10))), chr(10)) AS tag_keys,
       CASE WHEN count(*) = 1 THEN min(profile) END AS only_profile
FROM profiles WHERE $profile IS NULL OR profile = $profile HAVING count(*) > 0;
