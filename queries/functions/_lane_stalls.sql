-- One profile's stalls that are not idle, with their lanes.
CREATE FUNCTION _lane_stalls(lanes TEXT) RETURNS TABLE AS
SELECT lane, time, duration, state, code
FROM reports.stalls(top => 100) s JOIN _lane_owners($lanes) o ON o.tid = s.tid
WHERE state <> 'idle' AND time BETWEEN coalesce(born, time) AND coalesce(died, time)
ORDER BY duration DESC, time;
