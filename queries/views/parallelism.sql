-- How many threads were running, as a step function of time. Join it to samples on profile and step_id.
--
--   profile: The profile's name.
--   step_id: Counts the profile's steps from 0.
--   time: When the step begins.
--   duration: Nanoseconds until the next step. The last ends at the last record.
--   level: running, kept between 1 and the number of CPUs, as in samples.parallelism.
--   running: How many threads were on a CPU: 0 when all sleep.
--   rule: counter or lanes.
--   runnable: running, and the threads that were waiting for a CPU when the step began.
CREATE VIEW parallelism AS
SELECT profile,
       rows_before(true) OVER event_order AS step_id,
       time,
       coalesce(next_value(time) OVER event_order, end_time) - time AS duration,
       level,
       running,
       rule,
       runnable
FROM _steps
WINDOW event_order AS (PARTITION BY profile ORDER BY time, seq);
