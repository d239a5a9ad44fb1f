-- Each profile, with a line KEY=VALUE for each of its labels.
CREATE FUNCTION _labelled_profiles() RETURNS TABLE AS
SELECT profile, format, hostname, lines AS labels
FROM profiles LEFT JOIN (
  SELECT profile, string_agg(key || '=' || value, chr(10) ORDER BY key) AS lines
  FROM (SELECT profile, unnest(map_keys(labels)) AS key, unnest(map_values(labels)) AS value FROM profiles) GROUP BY 1
) USING (profile)
ORDER BY profile;
