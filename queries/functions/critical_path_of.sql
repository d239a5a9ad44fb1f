-- The chain of threads that one thread had to wait for between two times, such as those of a slow request. The times
-- are constants in nanoseconds, and by default the thread's start and end.
--
--   profile: The profile's name.
--   time: When the segment begins.
--   duration: In nanoseconds.
--   utid, tid, comm: The thread. NULL where the records do not say which one came before.
--   state: running, preempted or blocked.
--   cause: What ended a blocked segment, as in waits. Another has unknown if records are missing from it, and else NULL.
--   stack_id: Where a blocked or preempted thread left its CPU, as in waits.
CREATE FUNCTION critical_path_of(tid BIGINT, start_time BIGINT DEFAULT NULL, end_time BIGINT DEFAULT NULL)
RETURNS TABLE AS
SELECT profile, time, duration, utid, tid, comm, state, cause, stack_id
FROM _thread_path
WHERE of_tid = $tid AND of_start = coalesce($start_time, -1) AND of_end = coalesce($end_time, -1);
