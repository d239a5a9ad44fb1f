-- One row: the old and the new name of the program, if each side ran just one and their names differ.
CREATE FUNCTION _renamed_program(old TEXT, new TEXT) RETURNS TABLE AS
WITH _programs AS (
  SELECT array_agg(DISTINCT dso) FILTER (WHERE in_profiles(profile, $old)) AS old_names,
         array_agg(DISTINCT dso) FILTER (WHERE in_profiles(profile, $new)) AS new_names
  FROM (
    SELECT DISTINCT profile, dso FROM mappings
    WHERE (in_profiles(profile, $old) OR in_profiles(profile, $new))
      AND is_executable AND pid IS NOT NULL AND dso NOT LIKE '[%' AND dso NOT LIKE '%.so%'
  )
)
SELECT CASE WHEN cardinality(old_names) = 1 AND cardinality(new_names) = 1 AND old_names[1] <> new_names[1]
            THEN [old_names[1], new_names[1]]
       END AS names
FROM _programs;
