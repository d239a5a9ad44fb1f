-- A profile's waits, each with a stack only if that is its own.
CREATE FUNCTION _firefox_waits(profile TEXT) RETURNS TABLE AS
SELECT utid, time, duration, cause, CASE WHEN is_exact THEN stack_id END AS stack_id FROM waits
WHERE profile = $profile AND time IS NOT NULL AND duration > 0;
