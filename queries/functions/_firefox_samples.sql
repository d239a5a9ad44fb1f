-- The samples of perfql export, by thread and time.
CREATE FUNCTION _firefox_samples() RETURNS TABLE AS
SELECT utid, pid, tid, command, process, time, stack_id, period, sample_count FROM samples ORDER BY utid, pid, tid, time, seq;
