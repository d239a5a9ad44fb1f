-- Each thread's time, cut where it goes on or off a CPU and where it is woken. Without wake-ups, a thread counts as
-- blocked until it runs again.
--
--   profile: The profile's name.
--   utid: The thread, as in threads.
--   time: When the interval begins.
--   duration: In nanoseconds. The last ends with the thread, or with the recording.
--   state: running, preempted (it could run, but has no CPU) or blocked.
--   stack_id: Where the thread left its CPU, if that was recorded. Else, and while it runs, its last sampled stack.
CREATE VIEW intervals AS
SELECT profile, utid, time, duration, arrow_cast(state, 'Utf8') AS state, stack_id FROM _intervals;
