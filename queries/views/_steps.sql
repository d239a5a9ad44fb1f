-- Each profile's steps, by the rule chosen for it. samples.parallelism is the level of a sample's step.
CREATE VIEW _steps AS
SELECT profile, time, seq, rule, end_time, running, clamp(running, 1, cpus) AS level,
       clamp(running, 0, cpus) + preempted AS runnable
FROM (SELECT * FROM _counter_steps UNION ALL BY NAME SELECT * FROM _lane_steps);
