-- One row: why some run of a comparison cannot be trusted, or NULL.
CREATE FUNCTION _unsound_runs(old TEXT, new TEXT, by TEXT) RETURNS TABLE AS
SELECT min(fault) AS fault FROM (
  SELECT listed || ' is no readable profile' AS fault
  FROM (SELECT unnest(_listed_profiles()) AS listed)
  LEFT JOIN (SELECT profile FROM profiles WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)) p ON p.profile = listed
  WHERE p.profile IS NULL AND (in_profiles(listed, $old) OR in_profiles(listed, $new))
  UNION ALL
  SELECT CASE WHEN NOT is_whole THEN profile || ' is cut short or damaged'
              WHEN 20 * lost > sample_records THEN profile || ' lost ' || lost || ' records; record with a larger buffer (-m)'
              WHEN coalesce(length, CASE WHEN may_have_command THEN sample_records END, 0) = 0 THEN profile || ' is empty'
              WHEN $by <> '' AND max(group_key) OVER () = '' THEN 'no profile has the label ' || $by
              WHEN $old <> $new AND count(*) OVER (PARTITION BY profile) > 1 THEN profile || ' is on both sides'
              WHEN bool_and(is_new) OVER per_group OR bool_and(NOT is_new) OVER per_group THEN
                CASE WHEN group_key <> '' THEN $by || '=' || group_key || ' has runs on one side only' END
         END
  FROM _compared_runs($old, $new, $by)
  WINDOW per_group AS (PARTITION BY group_key)
);
