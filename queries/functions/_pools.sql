-- Each profile, as member, and the name that it counts under.
CREATE FUNCTION _pools(pooled BOOLEAN) RETURNS TABLE AS
SELECT profile AS member, pooled_profile(profile, $pooled AND count(*) OVER () > 1) AS profile
FROM profiles;
