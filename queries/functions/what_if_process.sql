-- As what_if, for all processes of one name, or for one process: by its pid, its source file or its name in reports.gains.
-- The range is NULL if there is no such process.
--
--   profile: The profile's name.
--   length: The run's length, in nanoseconds.
--   at_least, at_most: The nanoseconds that it would save. Allow a margin of 5% of the length on each side.
--   doubt: What makes the critical path mislead in this run, as in wall_time.
CREATE FUNCTION what_if_process(process TEXT, factor DOUBLE DEFAULT 2, time TEXT DEFAULT NULL) RETURNS TABLE AS
SELECT profile, max(length) AS length,
       CAST(sum(CASE WHEN is_named THEN at_least END) AS BIGINT) AS at_least,
       CAST(clamp(sum(CASE WHEN is_named THEN at_most END), 0, max(length * saved)) AS BIGINT) AS at_most,
       max(doubt) AS doubt
FROM (
  SELECT profile, length, saved, at_least, at_most, doubt, name = $process AS is_named FROM _gain_ranges('command', $factor, $time)
  UNION ALL
  SELECT profile, length, saved, at_least, at_most, doubt, symbol <> $process AND $process IN (name, file, CAST(pid AS TEXT))
  FROM _named_gains('process', $factor, $time)
)
GROUP BY profile
ORDER BY profile;
