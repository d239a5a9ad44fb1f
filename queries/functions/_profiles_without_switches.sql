-- The profiles of a side that lack context switches. perf record --off-cpu gives totals of the time off a CPU without them.
CREATE FUNCTION _profiles_without_switches(side TEXT) RETURNS TABLE AS
SELECT profile, nullif(format, 'perf') AS other_format, (SELECT count(*) FROM events WHERE role = 'off_cpu' AND in_profiles(profile, $side)) > 0 AS side_has_totals
FROM profiles WHERE NOT has_switches AND in_profiles(profile, $side) ORDER BY profile;
