-- What the summary concludes from, for each profile or for all as one. Shares are from 0 to 1.
CREATE FUNCTION _run_facts(pooled BOOLEAN, time TEXT) RETURNS TABLE AS
WITH named AS (
  SELECT * FROM _pools($pooled)
), recordings AS (
  SELECT n.profile, count(*) AS recordings, bool_and(has_switches) AS has_switches, bool_and(has_command) AS has_command,
         max(cpus_online) AS cpus, min(path) AS path, min(safe_cmdline) AS cmdline, count(DISTINCT hostname) AS hosts,
         min(nullif(format, 'perf')) AS other_format,
         min(nullif(concat_ws(', ', hostname, cpu_desc, cpus_online || ' CPUs', os_release), '')) AS machine
  FROM named n JOIN profiles p ON p.profile = member JOIN runs r ON r.profile = member
  GROUP BY 1
), lengths AS (
  SELECT n.profile, sum(closes - opens) AS length
  FROM named n JOIN _windows w ON w.profile = member WHERE of_time = coalesce($time, '') GROUP BY 1
), places AS (
  SELECT n.profile, state, place, pool_name(comm) AS pool, CASE WHEN min(comm) = max(comm) THEN min(comm) END AS only_comm,
         min(basis) AS basis, sum(wall) AS wall,
         sum(CASE WHEN wait_kind IN ('timeout', 'deadline', 'poll', 'timer') THEN wall ELSE 0 END) AS timed,
         sum(CASE WHEN doubt = 'deadline' THEN wall ELSE 0 END) AS paced,
         sum(CASE WHEN doubt = 'spinning' THEN wall ELSE 0 END) AS spinning
  FROM named n JOIN _wall_places(2, $time) w ON w.profile = member
  WHERE w.profile IN (SELECT profile FROM profiles WHERE has_switches)
  GROUP BY 1, 2, 3, 4
), walls AS (
  SELECT profile, max(basis) AS basis, ratio(sum(timed), sum(wall)) AS timed, ratio(sum(paced), sum(wall)) AS paced,
         ratio(sum(spinning), sum(wall)) AS spinning,
         ratio(sum(CASE WHEN state = 'running' THEN wall ELSE 0 END), sum(wall)) AS running,
         ratio(sum(CASE WHEN state = 'preempted' THEN wall ELSE 0 END), sum(wall)) AS preempted,
         ratio(sum(CASE WHEN state = 'blocked' THEN wall ELSE 0 END), sum(wall)) AS blocked,
         ratio(sum(CASE WHEN place = 'CPU quota used up' THEN wall ELSE 0 END), sum(wall)) AS throttled,
         ratio(sum(CASE WHEN place IN ('CPU busy with other programs', 'waiting for a CPU') THEN wall ELSE 0 END), sum(wall)) AS starved,
         first_value(place ORDER BY state <> 'blocked', wall DESC, place) AS longest_wait,
         first_value(concat(CASE WHEN state = 'blocked' THEN 'blocked: ' END, place, ' (' || coalesce(only_comm, pool) || ')')
                     ORDER BY wall DESC, state, place, pool) AS costliest,
         ratio(max(wall), sum(wall)) AS costliest_share
  FROM places GROUP BY 1
), loads AS (
  SELECT n.profile, sum(duration * running) AS on_cpu, ratio(sum(duration * running), sum(duration)) AS threads,
         ratio(sum(CASE WHEN running > 0 AND preempted > 0 OR running >= greatest(cpus_online, 2) THEN duration ELSE 0 END), sum(duration)) AS all_busy,
         ratio(sum(CASE WHEN running > 0 AND preempted > 0 THEN duration ELSE 0 END), sum(duration)) AS queued,
         ratio(sum(CASE WHEN running = 1 AND preempted = 0 THEN duration ELSE 0 END), sum(duration)) AS alone
  FROM named n JOIN profiles p ON p.profile = member JOIN _load l ON l.profile = member
  WHERE of_time = coalesce($time, '') AND has_switches
  GROUP BY 1
), busiest AS (
  SELECT n.profile, sum(on_cpu) AS busiest_on_cpu, CASE WHEN min(comm) = max(comm) THEN min(comm) END AS busiest
  FROM named n JOIN (
    SELECT profile, max(on_cpu) AS on_cpu, first_value(utid ORDER BY on_cpu DESC, utid) AS utid FROM _thread_work
    WHERE of_time = coalesce($time, '') AND profile IN (SELECT profile FROM profiles WHERE has_switches) GROUP BY 1
  ) w ON w.profile = member
  JOIN threads t ON t.profile = member AND t.utid = w.utid
  GROUP BY 1
)
SELECT r.*, length, w.* EXCLUDE (profile), l.* EXCLUDE (profile), busiest, ratio(busiest_on_cpu, length) AS busiest_share
FROM recordings r
LEFT JOIN lengths s ON s.profile = r.profile
LEFT JOIN walls w ON w.profile = r.profile
LEFT JOIN loads l ON l.profile = r.profile
LEFT JOIN busiest b ON b.profile = r.profile;
