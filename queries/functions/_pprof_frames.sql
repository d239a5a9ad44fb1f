-- The distinct frames of all profiles, for a pprof export.
CREATE FUNCTION _pprof_frames(inlined BOOLEAN, own_frames BOOLEAN, hide_unresolved BOOLEAN) RETURNS TABLE AS
SELECT location_id, symbol, inlined, full_srcline, line, function_line, l.dso_path, build_id, coalesce(dso_offset, ip) AS address
FROM (SELECT profile, dso_path, min(build_id) AS build_id FROM mappings GROUP BY 1, 2) m
RIGHT JOIN locations l ON l.profile = m.profile AND l.dso_path = m.dso_path
WHERE ($inlined OR NOT inlined) AND NOT ($own_frames AND is_runtime) AND NOT ($hide_unresolved AND symbol IS NULL);
