-- callers() and callees().
CREATE FUNCTION _neighbour_shares(name TEXT, direction TEXT) RETURNS TABLE AS
WITH _weights AS (
  SELECT profile, event, stack_id, sum(period) AS period, sum(latency) AS wall, count(*) AS samples FROM samples GROUP BY 1, 2, 3
), _roots AS (
  SELECT _function_name($name) AS root WHERE $name IS NOT NULL
), _sums AS (
  SELECT profile, event, neighbour, whole_period, whole_wall,
         CASE depth WHEN 0 THEN self_period ELSE total_period END AS period,
         CASE WHEN whole_wall > 0 THEN CASE depth WHEN 0 THEN self_wall ELSE total_wall END END AS wall
  FROM _neighbours('_weights', '_roots', $direction)
  WHERE depth = 1 OR self_samples > 0
)
SELECT profile, event, neighbour, 100 * ratio(period, whole_period) AS overhead_percent,
       100 * ratio(wall, whole_wall) AS latency_percent, period, wall
FROM _sums;
