-- The old and the new stable name of a program, if each side ran just one that the other did not. Likewise of a library,
-- if the names differ only in their numbers.
CREATE FUNCTION _renamed_objects(old TEXT, new TEXT) RETURNS TABLE AS
WITH _objects AS (
  SELECT stable_name(dso) AS name, bool_or(in_profiles(profile, $old)) AS is_old, bool_or(in_profiles(profile, $new)) AS is_new
  FROM (
    SELECT DISTINCT profile, dso FROM mappings
    WHERE (in_profiles(profile, $old) OR in_profiles(profile, $new)) AND is_executable AND pid IS NOT NULL AND dso NOT LIKE '[%'
  )
  GROUP BY 1
)
SELECT min(CASE WHEN is_old THEN name END) AS old_name, min(CASE WHEN is_new THEN name END) AS new_name,
       bool_and(name NOT LIKE '%.so%') AS is_program
FROM _objects
WHERE is_old <> is_new
GROUP BY CASE WHEN name LIKE '%.so%' THEN regexp_replace(name, '[0-9.]', '', 'g') END
HAVING count(*) = 2 AND bool_or(is_old) AND bool_or(is_new);
