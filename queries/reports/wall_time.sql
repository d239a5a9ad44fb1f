-- Where the run's wall-clock time went: running, waiting for a CPU, or blocked. All its rows add up to the run. The
-- report gains says what a change would save.
--
--   $top = 20: How many rows for each profile.
--   $by = 'function': function, or process to add up all of a process's code.
--   $depth = 3: How many of the program's frames name a wait.
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   percent: The share of the run's length.
--   ms: That time in milliseconds.
--   state: running, preempted or blocked.
--   place: The function that ran, what had the CPU, or the system call and the frames that waited (with --off-cpu).
--   comm: The thread's name, with * for the numbers of a pool.
--   file: The source file or script among the process's arguments.
--   doubt: Why the row may mislead, as in wall_time.
--   cmdline: The process's arguments, if perfql record kept them.
--   basis: critical_path, or latency if wake-ups were not recorded.
--   profile: The profile's name.
-- If empty: no thread is known to have run.
WITH places AS (
  SELECT pooled_profile(profile, $pooled) AS profile,
         state, CASE WHEN $by = 'function' THEN place END AS place, pool_name(comm) AS pool, cmdline, basis,
         CASE WHEN min(comm) = max(comm) THEN min(comm) END AS only_comm,
         CASE WHEN 2 * sum(CASE WHEN doubt IS NOT NULL THEN wall END) > sum(wall) THEN min(doubt) END AS doubt,
         sum(wall) AS wall
  FROM _wall_places($depth, $time)
  WHERE _refuse(CASE WHEN $by NOT IN ('function', 'process') THEN 'by is function or process, not ' || $by END)
  GROUP BY 1, 2, 3, 4, 5, 6
)
SELECT 100 * ratio(wall, sum(wall) OVER (PARTITION BY profile)) AS percent, wall / 1e6 AS ms, state, place,
       coalesce(only_comm, pool) AS comm, command_file(cmdline) AS file, doubt, cmdline, basis, profile
FROM places
QUALIFY row_number() OVER (PARTITION BY profile ORDER BY wall DESC, state, place, pool, cmdline) <= $top
ORDER BY profile, ms DESC, state, place, comm, cmdline;
