-- _named_gains in order of promise, for each profile or for all as one. A function that mostly calls others is left out
-- unless callers is true, since main would lead every list.
CREATE FUNCTION _ranked_gains(scope TEXT, factor DOUBLE, time TEXT, pooled BOOLEAN, callers BOOLEAN) RETURNS TABLE AS
WITH sums AS (
  SELECT pooled_profile(profile, $pooled) AS profile, name, dso, CASE WHEN NOT $pooled THEN pid END AS pid,
         sum(at_least) AS at_least, sum(at_most) AS at_most, sum(own) AS own, sum(active) AS active, sum(waiting) AS waiting,
         sum(promise) AS promise, max(doubt) AS doubt, bool_or(is_in_program) AS is_in_program
  FROM _named_gains($scope, $factor, $time)
  GROUP BY 1, 2, 3, 4
), lengths AS (
  SELECT pooled_profile(profile, $pooled) AS profile, sum(closes - opens) AS length
  FROM _windows WHERE of_time = coalesce($time, '') GROUP BY 1
)
SELECT s.*, length,
       row_number() OVER (PARTITION BY s.profile ORDER BY promise DESC, is_in_program DESC, own DESC, name, dso, pid) AS place
FROM lengths l JOIN sums s ON s.profile = l.profile
WHERE $callers OR 5 * own >= active;
