-- What all the profiles have, in one row. Of several formats, it names one that is not perf's.
CREATE FUNCTION _pool_facts() RETURNS TABLE AS
SELECT count(*) AS profiles, coalesce(min(nullif(format, 'perf')), 'perf') AS format, bool_and(has_switches) AS has_switches,
       bool_or(has_stacks) AS has_stacks, bool_or(has_threads) AS has_threads, bool_and(has_wakeups) AS has_wakeups,
       bool_and(has_command) AS has_command, min(start_time) AS start_time, max(end_time) AS end_time,
       bool_or(has_off_cpu) AS has_off_cpu
FROM profiles JOIN runs USING (profile)
JOIN (SELECT profile, bool_or(role = 'off_cpu') AS has_off_cpu FROM events GROUP BY 1) USING (profile);
