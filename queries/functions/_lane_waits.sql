-- One profile's longest waits, of those that are wide enough to see in its timeline, with their lanes and their wakers'.
CREATE FUNCTION _lane_waits(lanes TEXT, slices BIGINT, start_time BIGINT DEFAULT NULL, end_time BIGINT DEFAULT NULL) RETURNS TABLE AS
WITH longest AS (
  SELECT utid, time, duration, cause, waker_utid, CASE WHEN is_exact THEN stack_id END AS stack_id
  FROM _slice_scales($slices, $start_time, $end_time) JOIN waits USING (profile)
  WHERE 2 * duration >= width AND time < until AND time + duration > origin
  ORDER BY duration DESC, time, utid LIMIT 5000
)
SELECT sleeper.lane, time, duration, cause, waker.lane AS waker_lane, nullif(concat_ws(' ', waker.short_name, waker.id), '') AS waker,
       left(concat_ws(' < ', syscall, nullif(array_to_string(array_slice(frames, 1, 2), ' < '), '')), 200) AS place
FROM longest w
JOIN _lane_owners($lanes) sleeper ON sleeper.utid = w.utid
LEFT JOIN _lane_owners($lanes) waker ON waker.utid = waker_utid
LEFT JOIN _wait_stacks s ON s.stack_id = w.stack_id
ORDER BY duration DESC, time;
