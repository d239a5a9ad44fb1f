-- A profile's distinct frames, as the browser tells functions apart: the real ones, or with own_frames those of the program.
CREATE FUNCTION _browsed_frames(profile TEXT, own_frames BOOLEAN DEFAULT false) RETURNS TABLE AS
SELECT location_id, name, coalesce(dso, '[unknown]') AS dso, mode = 'kernel' AS is_kernel
FROM _frames_of($profile, $own_frames) WHERE NOT ($own_frames AND is_runtime);
