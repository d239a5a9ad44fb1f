-- The distinct frames of a profile or, for NULL, of all, with their labels in perf's call graphs.
CREATE FUNCTION _graph_frames(profile TEXT DEFAULT NULL, inlined BOOLEAN DEFAULT true, mangled BOOLEAN DEFAULT false, by_line BOOLEAN DEFAULT false) RETURNS TABLE AS
SELECT *, concat(coalesce(CASE WHEN $mangled THEN mangled ELSE signature END, '0x' || to_hex(coalesce(dso_offset, ip))),
                 CASE WHEN inlined THEN ' (inlined)' END,
                 CASE WHEN $by_line THEN coalesce(' ' || srcline, '+' || CAST(symbol_offset AS VARCHAR)) END) AS label
FROM locations WHERE ($profile IS NULL OR profile = $profile) AND ($inlined OR NOT inlined);
