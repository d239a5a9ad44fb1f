-- _busiest_lanes for a profile without context switches. The slice with the most samples is 100% running.
CREATE FUNCTION _sampled_lanes(lanes TEXT, slices BIGINT, start_time BIGINT DEFAULT NULL, end_time BIGINT DEFAULT NULL) RETURNS TABLE AS
WITH _lives AS (
  SELECT utid, min(time) AS starts, max(time) AS ends FROM samples GROUP BY 1
), _counts AS (
  SELECT utid, (time - origin) / width AS slice, count(*) AS samples
  FROM _slice_scales($slices, $start_time, $end_time) JOIN samples USING (profile)
  WHERE time BETWEEN origin AND until AND event_role = 'time'
  GROUP BY 1, 2
), _busy AS (
  SELECT lane, slice, CAST(ceil(100 * ratio(sum(samples), max(sum(samples)) OVER ())) AS BIGINT) AS running, 0 AS preempted
  FROM _lane_owners($lanes) JOIN _counts USING (utid) GROUP BY 1, 2
)
SELECT * FROM _busiest_lanes('_lives', '_busy', $lanes, $slices, $start_time, $end_time);
