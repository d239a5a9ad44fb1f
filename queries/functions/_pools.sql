-- Each profile, as member, and the name that it counts under.
CREATE FUNCTION _pools(pooled BOOLEAN) RETURNS TABLE AS
SELECT profile AS member, CASE WHEN $pooled AND count(*) OVER () > 1 THEN '(pooled)' ELSE profile END AS profile
FROM profiles;
