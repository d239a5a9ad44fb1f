-- Each thread's time on and off a CPU, in nanoseconds.
--
--   profile: The profile's name.
--   utid: The thread, as in threads.
--   pid: The process id.
--   tid: The thread id.
--   comm: Its last name.
--   on_cpu: Time running.
--   off_cpu: preempted and blocked together.
--   preempted: Time that it could have run, but had no CPU.
--   blocked: Time asleep or waiting.
CREATE VIEW thread_times AS
SELECT t.profile, t.utid, pid, tid, comm,
       sum(CASE WHEN state = 'running' THEN duration ELSE 0 END) AS on_cpu,
       sum(CASE WHEN state <> 'running' THEN duration ELSE 0 END) AS off_cpu,
       sum(CASE WHEN state = 'preempted' THEN duration ELSE 0 END) AS preempted,
       sum(CASE WHEN state = 'blocked' THEN duration ELSE 0 END) AS blocked
FROM threads t JOIN intervals i ON i.profile = t.profile AND i.utid = t.utid
GROUP BY t.profile, t.utid, pid, tid, comm
ORDER BY profile, on_cpu DESC;
