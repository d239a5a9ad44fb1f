-- A profile's distinct real frames, as the browser tells functions apart.
CREATE FUNCTION _browsed_frames(profile TEXT) RETURNS TABLE AS
SELECT location_id, name, coalesce(dso, '[unknown]') AS dso, mode = 'kernel' AS is_kernel FROM _frames_of($profile, false);
