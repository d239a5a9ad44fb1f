-- A profile's distinct frames, for perfql export.
CREATE FUNCTION _firefox_frames(profile TEXT) RETURNS TABLE AS
SELECT location_id, name, dso, dso_path, mode, inlined, full_srcline, function_line FROM _frames_of($profile);
