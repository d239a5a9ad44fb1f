-- Where the run's time went, what to run next, and what was recorded.
--
--   item: What the row tells.
--   value: The answer, as text.
--   profile: The profile's name.
-- If empty: no profile could be read.
WITH places AS (
  SELECT profile, state, place, comm, cmdline, basis, sum(wall) AS wall FROM _wall_places(2) GROUP BY 1, 2, 3, 4, 5, 6
), walls AS (
  SELECT profile, min(basis) AS basis, sum(wall) AS length,
         100 * ratio(sum(CASE WHEN state = 'running' THEN wall ELSE 0 END), sum(wall)) AS running,
         100 * ratio(sum(CASE WHEN state = 'preempted' THEN wall ELSE 0 END), sum(wall)) AS preempted,
         100 * ratio(sum(CASE WHEN state = 'blocked' THEN wall ELSE 0 END), sum(wall)) AS blocked,
         first_value(concat(CASE WHEN state = 'blocked' THEN 'blocked: ' END, place, ' (' || comm || ')')
                     ORDER BY wall DESC, state, place, comm) AS costliest,
         100 * ratio(max(wall), sum(wall)) AS costliest_percent
  FROM places GROUP BY 1
), commands AS (
  SELECT profile, first_value(cmdline ORDER BY wall DESC, cmdline) AS longest, max(wall) AS longest_wall
  FROM (SELECT profile, cmdline, sum(wall) AS wall FROM places WHERE cmdline IS NOT NULL GROUP BY 1, 2)
  GROUP BY 1 HAVING count(*) > 1
), loads AS (
  SELECT profile, ratio(sum(duration * running), sum(duration)) AS mean,
         ratio(sum(CASE WHEN runnable > running AND running > 0 THEN duration ELSE 0 END), sum(duration)) AS crowded,
         100 * ratio(sum(CASE WHEN running = 1 AND coalesce(runnable, 1) = 1 THEN duration ELSE 0 END), sum(duration)) AS serial
  FROM parallelism GROUP BY 1
), cpu_times AS (
  SELECT profile, sum(on_cpu) AS on_cpu, sum(preempted) AS starved FROM thread_times GROUP BY 1
), kernels AS (
  -- Bit 5 is exclude_kernel.
  SELECT profile, bool_and(flags & 0x20 <> 0x0) AS lacks_kernel
  FROM events WHERE role <> 'bookkeeping' AND field_names IS NULL GROUP BY 1
), recordings AS (
  SELECT p.profile, safe_cmdline AS cmdline, has_switches, hostname, cpu_desc, cpus_online, os_release, basis, length, running, preempted,
         blocked, costliest, costliest_percent, longest, longest_wall, mean, crowded, serial, on_cpu, starved, lacks_kernel,
         'perfql ' || CASE WHEN regexp_like(path, '^[\w/.][\w/.+-]*$') THEN path
                           ELSE '''' || replace(path, '''', '''\''''') || '''' END AS invocation
  FROM profiles p
  LEFT JOIN walls w ON w.profile = p.profile
  LEFT JOIN commands c ON c.profile = p.profile
  LEFT JOIN loads l ON l.profile = p.profile
  LEFT JOIN cpu_times t ON t.profile = p.profile
  LEFT JOIN kernels k ON k.profile = p.profile
), functions AS (
  SELECT profile, event_name, event_role = 'scheduler' AS is_scheduler,
         coalesce(symbol, 'unnamed code in ' || dso, 'unknown code') AS name, count(*) AS samples,
         sum(period) AS period, sum(latency) AS latency, min(time) AS first_time, max(time) AS last_time,
         sum(CASE WHEN mode = 'kernel' THEN period ELSE 0 END) AS kernel
  FROM samples
  GROUP BY 1, 2, 3, 4
), totals AS (
  SELECT profile, event_name, sum(samples) AS samples, max(last_time) - min(first_time) AS span,
         -- These count switches and wake-ups, so the function that they fire in says nothing.
         CASE WHEN NOT bool_or(is_scheduler) THEN 100 END AS hundred,
         first_value(name ORDER BY period DESC, name) AS hottest, ratio(max(period), sum(period)) AS hottest_share,
         first_value(name ORDER BY latency DESC NULLS LAST, name) AS slowest, ratio(max(latency), sum(latency)) AS slowest_share,
         ratio(sum(kernel), sum(period)) AS kernel_share
  FROM functions
  GROUP BY 1, 2
), items AS (
  SELECT profile, '' AS event_name, unnest([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]) AS place,
         unnest(['wall-clock time', '  most of it', '  longest process', '  basis', 'CPU time', '  parallelism', 'next',
                 'kernel', 'command', 'machine', 'context switches']) AS item,
         unnest([
           round(length / 1e6, 3) || ' ms: ' || round(running, 1) || '% running, ' || round(preempted, 1)
             || '% waiting for a CPU, ' || round(blocked, 1) || '% blocked',
           costliest || ', ' || round(costliest_percent, 1) || '%',
           round(100 * ratio(longest_wall, length), 1) || '%: ' || left(longest, 120) || CASE WHEN length(longest) > 120 THEN '…' ELSE '' END,
           CASE basis WHEN 'critical_path' THEN 'the critical path' WHEN 'latency' THEN 'latency, because wake-ups were not recorded' END,
           round(on_cpu / 1e6, 3) || ' ms, and threads waited ' || round(starved / 1e6, 3) || ' ms for a CPU',
           round(mean, 2) || ' threads on average; ' || round(serial, 1) || '% of the run is serial',
           CASE WHEN NOT has_switches THEN invocation || ' -f hot_functions'
                WHEN basis = 'latency' AND blocked >= 20 THEN 'perfql record --off-cpu -g -- COMMAND, to see what it waits for'
                WHEN longest_wall < 0.9 * length THEN invocation || ' -f wall_time --set by=process'
                WHEN crowded >= 0.25 THEN invocation || ' -f more_cores'
                ELSE invocation || ' -f wall_time' END,
           CASE WHEN lacks_kernel THEN 'not sampled, so its time has no function: record as root, without :u' END,
           cmdline,
           nullif(concat_ws(', ', hostname, cpu_desc, cpus_online || ' CPUs', os_release), ''),
           CASE WHEN has_switches THEN 'recorded' ELSE 'not recorded: wall-clock time and latency need --switch-events' END
         ]) AS value
  FROM recordings
  UNION ALL
  SELECT t.profile, event_name, unnest([1, 2, 3, 4]) AS place,
         unnest([event_name, '  in the kernel', '  most overhead', '  most latency']) AS item,
         unnest([concat(samples, ' samples', ' over ' || round(span / 1e6, 3) || ' ms'),
                 CASE WHEN lacks_kernel IS NOT TRUE THEN round(hundred * kernel_share, 1) || '%' END,
                 hottest || ', ' || round(hundred * hottest_share, 1) || '%',
                 slowest || ', ' || round(hundred * slowest_share, 1) || '%']) AS value
  FROM totals t LEFT JOIN kernels k ON k.profile = t.profile
)
SELECT item, value, profile
FROM items
WHERE value IS NOT NULL
ORDER BY profile, event_name, place;
