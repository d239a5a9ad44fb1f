-- wall_time, with the place of each share in words. An exact wait has its system call and so many of the program's frames.
CREATE FUNCTION _wall_places(depth BIGINT) RETURNS TABLE AS
SELECT *, CASE
    WHEN state = 'running' THEN coalesce(symbol, 'unnamed code in ' || dso, CASE WHEN is_exact THEN 'unknown code' END, 'not sampled')
    WHEN utid IS NULL THEN 'before any recorded thread'
    WHEN state = 'preempted' THEN 'waiting for a CPU'
    WHEN is_exact THEN concat_ws(' < ', syscall, nullif(array_to_string(array_slice(
      CASE WHEN cardinality(program_stack) > 0 THEN program_stack ELSE kernel_stack END, 1, $depth), ' < '), ''))
    ELSE coalesce('some time after ' || program_stack[1], 'an unknown wait')
  END AS place
FROM wall_time;
