-- A profile's distinct frames, in the columns of _script_samples.
CREATE FUNCTION _script_frames(profile TEXT, inlined BOOLEAN, lines BOOLEAN) RETURNS TABLE AS
SELECT location_id, inlined, ip, signature, symbol_offset, dso, dso_path, dso_offset, CASE WHEN $lines THEN srcline END AS srcline
FROM _frames_of($profile, $inlined);
