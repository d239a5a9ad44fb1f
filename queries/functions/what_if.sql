-- The time that a run would save if a function, with its callees, were so many times as fast. A wide range means that
-- the recording cannot tell. time narrows the run, as in wall_time_during.
--
--   profile: The profile's name.
--   length: The run's length, in nanoseconds.
--   at_least, at_most: The nanoseconds that it would save. Allow a margin of 5% of the length on each side.
--   doubt: What makes the critical path mislead in this run, as in wall_time.
CREATE FUNCTION what_if(symbol TEXT, factor DOUBLE DEFAULT 2, time TEXT DEFAULT NULL) RETURNS TABLE AS
SELECT profile, max(length) AS length,
       CAST(sum(CASE WHEN is_named THEN at_least ELSE 0 END) AS BIGINT) AS at_least,
       CAST(least(sum(CASE WHEN is_named THEN at_most ELSE 0 END), max(length * saved)) AS BIGINT) AS at_most,
       max(doubt) AS doubt
FROM (SELECT *, name = _function_name($symbol) AS is_named FROM _gain_ranges('source_function', $factor, $time))
GROUP BY profile
ORDER BY profile;
