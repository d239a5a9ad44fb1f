-- wall_time_during, at a grain of _wall_shares.
CREATE FUNCTION _wall_time(time TEXT, grain TEXT) RETURNS TABLE AS
SELECT w.profile, state, w.pid, w.tid, t.upid, w.utid, w.comm, safe_cmdline AS cmdline, dso, symbol, stack, wall, basis, cause,
       wait_kind, doubt, is_exact, stack_id, syscall, program_stack, kernel_stack,
       rival_utid, rival_comm, rival_symbol, rival_stack_id
FROM processes p
JOIN threads t ON t.profile = p.profile AND t.upid = p.upid
RIGHT JOIN _wall_shares w ON w.profile = t.profile AND w.utid = t.utid
WHERE of_time = coalesce($time, '') AND grain = $grain;
