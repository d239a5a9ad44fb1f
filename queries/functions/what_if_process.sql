-- As what_if, for all processes of one name, or for one process: by its pid, its source file or its name in reports.gains.
--
--   profile: The profile's name.
--   length: The run's length, in nanoseconds.
--   at_least, at_most: The nanoseconds that it would save. Allow a margin of 5% of the length on each side.
--   doubt: What makes the critical path mislead in this run, as in wall_time.
CREATE FUNCTION what_if_process(process TEXT, factor DOUBLE DEFAULT 2, time TEXT DEFAULT NULL) RETURNS TABLE AS
SELECT profile, max(length) AS length,
       CAST(sum(CASE WHEN is_named THEN at_least ELSE 0 END) AS BIGINT) AS at_least,
       CAST(least(sum(CASE WHEN is_named THEN at_most ELSE 0 END), max(length * saved)) AS BIGINT) AS at_most,
       max(doubt) AS doubt
FROM (
  SELECT profile, length, saved, at_least, at_most, doubt, name = $process AS is_named FROM _gain_ranges('command', $factor, $time)
  UNION ALL
  SELECT profile, length, saved, at_least, at_most, doubt, symbol <> $process AND $process IN (name, file, CAST(pid AS TEXT))
  FROM _named_gains('process', $factor, $time)
)
GROUP BY profile
QUALIFY _refuse(CASE WHEN bool_or(bool_or(is_named)) OVER () IS NOT TRUE
                     THEN 'no process is named ' || $process || '; -f gains --set by=process lists them' END)
ORDER BY profile;
