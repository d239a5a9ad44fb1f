-- Where a run's wall-clock time went. A profile's wall adds up to its length, end_time - start_time in runs.
--
--   profile: The profile's name.
--   state: running, preempted (waiting for a CPU) or blocked.
--   pid: The process id.
--   comm: The thread's name at the time.
--   dso, symbol: The function that ran or, off a CPU, the program's function that was waiting. NULL unless is_exact.
--   stack: Names, innermost first. NULL for running time that no sample covers.
--   wall: Nanoseconds.
--   basis: critical_path, or latency if wake-ups were not recorded.
--   cause: What ended blocked time, as in waits.
--   is_exact: Whether the stack is of this time. If not, it is only the last one sampled before.
--   utid, tid, upid: The thread and its process, as in threads.
--   cmdline: safe_cmdline of processes.
--   stack_id, syscall, program_stack, kernel_stack: As in stacks.
CREATE VIEW wall_time AS
SELECT w.profile, state, t.pid, w.comm, dso, symbol, stack, wall, basis, cause, is_exact, w.utid, tid, t.upid,
       safe_cmdline AS cmdline, stack_id, syscall, program_stack, kernel_stack
FROM processes p
JOIN threads t ON t.profile = p.profile AND t.upid = p.upid
RIGHT JOIN _wall_shares w ON w.profile = t.profile AND w.utid = t.utid;
