-- What would make the run faster: the least and the most that each function or process would save, if it were twice as
-- fast. A wide range means that the recording cannot tell. Rows overlap, so they do not add up.
--
--   $top = 20: How many rows for each profile.
--   $by = 'function': function, with its callees; process; or command or thread, for all of one name.
--   $factor = 2: How many times as fast.
--   $callers = false: Whether to list functions that spend over 80% of their time in others of the program.
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   at_least, at_most: The percent of the run's length that it would save. Allow a margin of 5 points on each side.
--   symbol: The function, or the process with its source file.
--   waiting: The percent of its time in which it waits. Where that is large, it is the wait that would have to shrink.
--   dso: The object that holds the function.
--   pid: The process.
--   doubt: What makes the critical path mislead in this run, as in wall_time.
--   profile: The profile's name.
-- If empty: the profile has no samples of time, or is another profiler's.
SELECT round(100 * ratio(at_least, length), 1) AS at_least, round(100 * ratio(at_most, length), 1) AS at_most,
       name AS symbol, CAST(round(100 * ratio(waiting, active)) AS BIGINT) AS waiting, dso, pid, doubt, profile
FROM _ranked_gains(CASE WHEN $by IN ('process', 'command', 'thread') THEN $by ELSE 'function' END, $factor, $time, $pooled, $callers)
WHERE place <= $top
  AND _refuse(CASE WHEN $by NOT IN ('function', 'process', 'command', 'thread') THEN 'by is function, process, command or thread, not ' || $by END)
ORDER BY profile, place;
