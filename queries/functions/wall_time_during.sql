-- wall_time for a part of each run: seconds such as '12.5,13', or percentages such as '10%-20%'.
--
--   *: As in wall_time.
CREATE FUNCTION wall_time_during(time TEXT) RETURNS TABLE AS
SELECT w.profile, state, t.pid, w.comm, dso, symbol, stack, wall, basis, cause, is_exact, w.utid, tid, t.upid,
       safe_cmdline AS cmdline, stack_id, syscall, program_stack, kernel_stack, doubt, wait_kind,
       rival_utid, rival_comm, rival_symbol, rival_stack_id
FROM processes p
JOIN threads t ON t.profile = p.profile AND t.upid = p.upid
RIGHT JOIN _wall_shares w ON w.profile = t.profile AND w.utid = t.utid
WHERE of_time = coalesce($time, '');
