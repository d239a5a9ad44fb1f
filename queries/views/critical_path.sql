-- The chain of threads that the run's end had to wait for. Its segments touch, and add up to wall_time's length. It ends
-- in the command's main thread or, if no command was recorded, in the thread that ran most.
--
--   profile: The profile's name.
--   time: When the segment begins.
--   duration: In nanoseconds.
--   utid, tid, comm: The thread. NULL where the records do not say which one came before.
--   state: running, preempted or blocked.
--   cause: What ended a blocked segment, as in waits. Another has unknown if records are missing from it, and else NULL.
--   stack_id: Where a blocked or preempted thread left its CPU, as in waits.
CREATE VIEW critical_path AS
SELECT profile, time, duration, utid, tid, comm, state, cause, stack_id FROM _run_path;
