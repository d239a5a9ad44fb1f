-- For each slice of one profile's timeline, the lane that the critical path is in for longest.
CREATE FUNCTION _lane_path(lanes TEXT, slices BIGINT, start_time BIGINT DEFAULT NULL, end_time BIGINT DEFAULT NULL) RETURNS TABLE AS
WITH stretches AS (
  SELECT utid, origin, width, greatest(time, origin) - origin AS starts, least(time + duration, until) - origin AS ends
  FROM _slice_scales($slices, $start_time, $end_time) JOIN critical_path USING (profile)
), pieces AS (
  SELECT *, unnest(generate_series(starts / width, (ends - 1) / width)) AS slice FROM stretches WHERE starts < ends
), sums AS (
  SELECT lane, origin + slice * width AS time, width, sum(least(ends, (slice + 1) * width) - greatest(starts, slice * width)) AS overlap
  FROM _lane_owners($lanes) RIGHT JOIN pieces USING (utid) GROUP BY 1, 2, 3
)
SELECT time, width AS duration, first_value(lane ORDER BY overlap DESC, lane) AS lane FROM sums GROUP BY 1, 2 ORDER BY 1;
