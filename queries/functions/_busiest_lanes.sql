-- One row for each of one profile's busiest lanes, with lists by slice. The table lives has the utid, starts and ends of
-- threads, and the table busy has lane, slice and the percentages running and preempted.
CREATE FUNCTION _busiest_lanes(lives TEXT, busy TEXT, lanes TEXT, slices BIGINT, start_time BIGINT, end_time BIGINT) RETURNS TABLE AS
WITH _alive AS (
  SELECT lane, upid, id, coalesce(short_name, '') AS name, origin, width, min(starts) AS starts, max(ends) AS ends
  FROM _slice_scales($slices, $start_time, $end_time) CROSS JOIN _lane_owners($lanes) JOIN query_table($lives) USING (utid)
  WHERE starts < until AND ends >= origin
  GROUP BY lane, upid, id, short_name, origin, width
), _lists AS (
  SELECT lane, sum(running + preempted) AS total, array_agg(slice) AS slices, array_agg(running) AS running,
         array_agg(preempted) AS preempted
  FROM query_table($busy) GROUP BY 1
)
SELECT * EXCLUDE (total, upid) FROM (
  SELECT *, count(*) OVER () AS lanes FROM _lists RIGHT JOIN _alive USING (lane) ORDER BY total DESC, lane LIMIT 150
)
ORDER BY upid, lane;
