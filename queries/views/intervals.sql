-- Each thread's time, cut where it goes on or off a CPU. Wake-ups are not recorded, so a thread counts
-- as blocked until it runs again.
--
--   profile: The profile's name.
--   utid: The thread, as in threads.
--   time: When the interval begins.
--   duration: In nanoseconds. The last ends with the thread, or with the recording.
--   state: running, preempted (it could run, but has no CPU) or blocked.
--   stack_id: The last stack that was sampled in the thread before the interval ended.
CREATE VIEW intervals AS
WITH lives AS (
  -- The idle task has one tid on all CPUs, so it has no single life.
  SELECT t.profile, utid, t.start_time IS NOT NULL AS was_born,
         coalesce(t.start_time, r.start_time) AS start_time, coalesce(t.end_time, r.end_time) AS end_time
  FROM runs r JOIN threads t ON t.profile = r.profile
  WHERE rule IS NOT NULL AND tid <> 0
), marks AS (
  -- A change is 0 at the start, and then 1 running, 2 preempted, 3 blocked or 4 ended.
  SELECT profile, utid, start_time AS time, -1 AS seq, 0 AS change, CAST(NULL AS BIGINT) AS stack_id FROM lives
  UNION ALL
  SELECT profile, utid, time, seq, CASE WHEN NOT is_out THEN 1 WHEN preempted THEN 2 ELSE 3 END, NULL FROM switches
  UNION ALL
  SELECT profile, utid, time, seq, NULL, stack_id FROM samples WHERE is_leader
  UNION ALL
  SELECT profile, utid, end_time, 9223372036854775807, 4, NULL FROM lives
), sampled AS (
  SELECT m.profile, m.utid, time, seq, change, was_born, end_time,
         last_known(stack_id) OVER (PARTITION BY m.profile, m.utid ORDER BY time, seq) AS last_stack
  FROM lives l JOIN marks m ON m.profile = l.profile AND m.utid = l.utid
  WHERE time BETWEEN start_time AND end_time
), cut AS (
  SELECT profile, utid, time, change, was_born,
         next_value(time) OVER life - time AS duration,
         next_value(change) OVER life AS next_change,
         next_value(last_stack) OVER life AS stack_id
  FROM sampled
  WHERE change IS NOT NULL
  WINDOW life AS (PARTITION BY profile, utid ORDER BY time, seq)
), stated AS (
  SELECT profile, utid, time, duration, stack_id,
         CASE
           WHEN change > 0 THEN CASE change WHEN 1 THEN 'running' WHEN 2 THEN 'preempted' WHEN 3 THEN 'blocked' END
           -- Before its first switch, a thread's state follows from that switch.
           WHEN next_change IN (2, 3) OR next_change = 4 AND stack_id IS NOT NULL THEN 'running'
           WHEN next_change = 1 AND was_born THEN 'preempted'
         END AS state
  FROM cut
)
SELECT profile, utid, time, duration, state, stack_id FROM stated WHERE state IS NOT NULL;
