-- When each thread of a profile started and ended.
CREATE FUNCTION _firefox_lives(profile TEXT) RETURNS TABLE AS
SELECT utid, start_time, end_time FROM threads WHERE profile = $profile;
