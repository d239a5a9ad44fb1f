-- One row: the objects that have names on one side and hardly any on the other, or NULL. Their functions would seem to
-- have come or gone. An object counts if it has 1% of a side's samples.
CREATE FUNCTION _lost_names(old TEXT, new TEXT) RETURNS TABLE AS
WITH _counts AS (
  SELECT in_profiles(profile, $old) AS is_old, in_profiles(profile, $new) AS is_new, stable_name(dso) AS dso, samples, named
  FROM (
    SELECT profile, dso, count(*) AS samples, count(symbol) AS named
    FROM samples WHERE in_profiles(profile, $old) OR in_profiles(profile, $new) GROUP BY 1, 2
  )
), _objects AS (
  SELECT dso, sum(samples) FILTER (WHERE is_old) AS old_samples, sum(samples) FILTER (WHERE is_new) AS new_samples,
         ratio(sum(named) FILTER (WHERE is_old), sum(samples) FILTER (WHERE is_old)) AS old_named,
         ratio(sum(named) FILTER (WHERE is_new), sum(samples) FILTER (WHERE is_new)) AS new_named
  FROM _counts
  GROUP BY 1
  QUALIFY 100 * old_samples >= sum(old_samples) OVER () OR 100 * new_samples >= sum(new_samples) OVER ()
)
SELECT string_agg(dso, ', ' ORDER BY dso) AS objects
FROM _objects
WHERE least(old_samples, new_samples) >= 10 AND greatest(old_named, new_named) >= 0.8 AND least(old_named, new_named) <= 0.2;
