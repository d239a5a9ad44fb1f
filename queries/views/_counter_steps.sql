-- The counter rule, which is perf's: one thread runs at the start, each switch in adds one, and each
-- switch out or exit takes one away.
--
--     thread 1   ========out     in====
--     thread 2     in========exit
--     running    1 2     1   0   1
CREATE VIEW _counter_steps AS
SELECT profile, time, seq, rule, cpus, end_time,
       running_sum(change) OVER (PARTITION BY profile ORDER BY time, seq) AS running, preempted
FROM _sched
WHERE rule = 'counter';
