-- wall_time, with the place of each share in words. An exact wait has its system call and so many of the program's frames.
CREATE FUNCTION _wall_places(depth BIGINT, time TEXT) RETURNS TABLE AS
WITH shares AS (
  SELECT *, sum(CASE WHEN doubt = 'crowded' AND rival_utid IS NULL THEN wall END) OVER (PARTITION BY profile) AS starved
  FROM (
    SELECT profile, state, comm, cmdline, basis, doubt, wait_kind, rival_utid, sum(wall) AS wall, CASE
        WHEN state = 'running' THEN coalesce(symbol, 'unnamed code in ' || dso, CASE WHEN is_exact THEN 'unknown code' END, 'not sampled')
        WHEN utid IS NULL THEN 'before any recorded thread'
        WHEN state = 'preempted' THEN 'CPU taken by ' || coalesce(rival_symbol, rival_comm)
        WHEN is_exact THEN concat_ws(' < ', syscall, nullif(array_to_string(array_slice(
          CASE WHEN cardinality(program_stack) > 0 THEN program_stack ELSE kernel_stack END, 1, $depth), ' < '), ''))
        ELSE 'an unknown wait'
      END AS place
    FROM _wall_time($time, 'function')
    GROUP BY ALL
  )
)
SELECT s.profile, state, comm, cmdline, basis, doubt, wait_kind, wall, CASE
    WHEN place IS NOT NULL THEN place
    WHEN doubt IS NULL OR throttled IS NULL THEN 'waiting for a CPU'
    WHEN 2 * throttled > starved THEN 'CPU quota used up'
    ELSE 'CPU busy with other programs'
  END AS place
FROM runs r JOIN shares s ON s.profile = r.profile;
