-- The slices of timeline() for each process or each thread: what `perfql timeline --lanes` draws. A slice in which a lane
-- neither ran nor waited for a CPU has no row.
--
--   profile: The profile's name.
--   lane: The upid or the utid.
--   id: The pid or the tid.
--   name: A process's command line if it is known, and else the last name.
--   slice: As in timeline().
--   on_cpu: The nanoseconds that the lane's threads ran in the slice.
--   preempted: The nanoseconds that they waited for a CPU.
CREATE FUNCTION timeline_lanes(
  lanes TEXT DEFAULT 'process', slices BIGINT DEFAULT 100, start_time BIGINT DEFAULT NULL, end_time BIGINT DEFAULT NULL
) RETURNS TABLE AS
WITH stretches AS (
  SELECT profile, utid, state, width, greatest(time, origin) - origin AS starts, least(time + duration, until) - origin AS ends
  FROM _slice_scales($slices, $start_time, $end_time) JOIN intervals USING (profile)
  WHERE state <> 'blocked'
), pieces AS (
  SELECT *, unnest(generate_series(starts / width, (ends - 1) / width)) AS slice FROM stretches WHERE starts < ends
), sums AS (
  SELECT profile, utid, slice, state, sum(least(ends, (slice + 1) * width) - greatest(starts, slice * width)) AS overlap
  FROM pieces GROUP BY 1, 2, 3, 4
)
SELECT profile, lane, id, name, slice,
       sum(CASE WHEN state = 'running' THEN overlap ELSE 0 END) AS on_cpu,
       sum(CASE WHEN state = 'preempted' THEN overlap ELSE 0 END) AS preempted
FROM _lane_owners($lanes) JOIN sums USING (profile, utid)
GROUP BY 1, 2, 3, 4, 5;
