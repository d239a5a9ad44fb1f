-- The runs on each side of a comparison. group_key is the value of the label by, or '' if there is none.
--
-- The sides took turns if, in order of time, they change places at least twice and once for each run of the smaller.
-- Where a format does not say whether a recording is a whole run, three or more a side seem so, unless all last whole seconds.
CREATE FUNCTION _compared_runs(old TEXT, new TEXT, by TEXT) RETURNS TABLE AS
WITH _chosen AS (
  SELECT profile, has_switches, unnest([false, true]) AS is_new,
         unnest([in_profiles(profile, $old), in_profiles(profile, $new)]) AS is_member,
         CASE WHEN $by <> '' THEN coalesce(label(profile, $by), CASE WHEN $by IN ('host', 'hostname') THEN hostname END) END AS group_key
  FROM profiles WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
), _timed AS (
  SELECT c.profile, is_new, has_switches, coalesce(group_key, '') AS group_key, has_command IS TRUE AS has_command,
         has_command IS NULL AS may_have_command, on_cpu, asleep, end_time - start_time AS length,
         is_whole, lost, sample_records, coalesce(CAST(start_timestamp AS BIGINT), start_time) AS began
  FROM _chosen c JOIN (SELECT * FROM runs WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)) r ON r.profile = c.profile
  WHERE is_member
), _ordered AS (
  SELECT *, CAST(is_new <> lag(is_new) OVER (PARTITION BY group_key ORDER BY began, is_new) AS BIGINT) AS is_switch FROM _timed
)
SELECT * EXCLUDE (is_switch, began),
       (sum(is_switch) OVER per_group >= greatest(2, least(sum(CAST(is_new AS BIGINT)) OVER per_group, sum(CAST(NOT is_new AS BIGINT)) OVER per_group)))
         IS TRUE AS took_turns,
       (bool_and(may_have_command OR has_command) OVER per_group AND bool_or(length % 1000000000 BETWEEN 250000000 AND 950000000 OR length < 950000000) OVER per_group
        AND least(sum(CAST(is_new AS BIGINT)) OVER per_group, sum(CAST(NOT is_new AS BIGINT)) OVER per_group) >= 3) IS TRUE AS seem_whole
FROM _ordered
WINDOW per_group AS (PARTITION BY group_key);
