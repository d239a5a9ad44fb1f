-- _busiest_lanes, by the time that threads ran and waited for a CPU.
CREATE FUNCTION _state_lanes(lanes TEXT, slices BIGINT, start_time BIGINT DEFAULT NULL, end_time BIGINT DEFAULT NULL) RETURNS TABLE AS
WITH _lives AS (
  SELECT utid, min(time) AS starts, max(time + duration) AS ends FROM intervals GROUP BY 1
), _busy AS (
  SELECT lane, slice, CAST(ceil(100 * ratio(on_cpu, width)) AS BIGINT) AS running, CAST(round(100 * ratio(preempted, width)) AS BIGINT) AS preempted
  FROM _slice_scales($slices, $start_time, $end_time) JOIN timeline_lanes($lanes, $slices, $start_time, $end_time) USING (profile)
)
SELECT * FROM _busiest_lanes('_lives', '_busy', $lanes, $slices, $start_time, $end_time);
