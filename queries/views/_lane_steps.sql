-- The lanes rule. A lane is a CPU if the records name one, and else a thread. Each row sets its lane
-- busy or idle, so a lost or repeated record does harm only until that lane's next row.
CREATE VIEW _lane_steps AS
WITH tasks AS (
  SELECT *,
         CASE WHEN only_pid IS NULL THEN tid <> 0 ELSE pid = only_pid END AS counts,
         CASE WHEN only_pid IS NULL THEN other_tid <> 0 ELSE other_pid = only_pid END AS other_counts
  FROM _sched
  WHERE rule = 'lanes'
), lanes AS (
  SELECT profile, time, seq, rule, cpus, end_time, preempted,
         CASE WHEN cpu_wide THEN cpu ELSE coalesce(cpu, tid) END AS lane,
         CASE kind
           WHEN 'out' THEN cpu_wide AND other_counts
           -- Where whole CPUs are recorded, an ending thread runs on until it is switched out.
           WHEN 'exit' THEN cpu_wide AND counts
           WHEN 'wakeup' THEN NULL
           -- The thread goes on under another tid, but on the same CPU.
           WHEN 'takeover' THEN CASE WHEN cpu IS NULL THEN false END
           ELSE counts
         END AS busy
  FROM tasks
)
SELECT profile, time, seq, rule, cpus, end_time,
       count_busy(lane, busy) OVER (PARTITION BY profile ORDER BY time, seq) AS running, preempted
FROM lanes;
