-- What bounds the run, what would help most, what to run next, and what was recorded.
--
--   $pooled = true: Whether several profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   item: What the row tells.
--   value: The answer, as text.
--   profile: The profile's name.
-- Explains warnings: no_switches
-- If empty: no profile could be read.
WITH named AS (
  SELECT * FROM _pools($pooled)
), functions AS (
  SELECT n.profile, event_name, event_role, name, sum(samples) AS samples, sum(period) AS period, sum(kernel) AS kernel
  FROM named n JOIN (
    SELECT profile, event_name, event_role, coalesce(symbol, 'unnamed code in ' || dso, 'unknown code') AS name, sum(sample_count) AS samples,
           sum(period) AS period, CASE WHEN mode = 'kernel' THEN sum(period) ELSE 0 END AS kernel
    FROM filtered_samples(time => nullif($time, '')) WHERE tid IS DISTINCT FROM 0
    GROUP BY profile, event_name, event_role, symbol, dso, mode
  ) s ON s.profile = member
  GROUP BY 1, 2, 3, 4
), totals AS (
  SELECT profile, event_name, event_role, sum(samples) AS samples, ratio(sum(kernel), sum(period)) AS kernel,
         first_value(name ORDER BY period DESC, name) AS hottest, ratio(max(period), sum(period)) AS hottest_share,
         format_amount(sum(period) / max(snapshots), max(unit)) AS amount, bool_or(is_default) AS is_default
  FROM (
    SELECT n.profile, event_name, max(unit) AS unit, bool_or(is_default) AS is_default, CAST(greatest(sum(CAST(role = 'snapshot' AS BIGINT)), 1) AS DOUBLE) AS snapshots
    FROM named n JOIN events e ON e.profile = member GROUP BY 1, 2
  ) JOIN functions USING (profile, event_name)
  GROUP BY 1, 2, 3
), sampled AS (
  SELECT profile, sum(samples) AS samples, max(CASE WHEN event_role = 'time' THEN kernel END) AS kernel,
         first_value(event_role ORDER BY NOT is_default, event_role <> 'time', samples DESC, event_name) AS role,
         first_value(event_name ORDER BY NOT is_default, event_role <> 'time', samples DESC, event_name) AS event_name,
         first_value(hottest ORDER BY NOT is_default, event_role <> 'time', samples DESC, event_name) AS hottest,
         first_value(hottest_share ORDER BY NOT is_default, event_role <> 'time', samples DESC, event_name) AS hottest_share,
         first_value(amount ORDER BY NOT is_default, event_role <> 'time', samples DESC, event_name) AS amount,
         array_agg(coalesce(CAST(samples AS TEXT), amount) || ' of ' || event_name ORDER BY NOT is_default, event_role <> 'time', samples DESC, event_name) AS events
  FROM totals GROUP BY 1
), kernels AS (
  -- Bit 5 is exclude_kernel.
  SELECT n.profile, bool_and(flags & 0x20 <> 0x0) AS lacks_kernel
  FROM named n JOIN events e ON e.profile = member WHERE role = 'time' GROUP BY 1
), candidates AS (
  SELECT n.profile, scope, name, sum(at_least) AS at_least, sum(at_most) AS at_most, sum(promise) AS promise,
         2 * sum(waiting) > sum(active) AS is_wait, bool_or(scope = 'process') OVER (PARTITION BY n.profile) AS has_jobs
  FROM named n JOIN (
    SELECT profile, scope, name, at_least, at_most, promise, waiting, active FROM _gain_ranges('function', 2, $time)
    WHERE 5 * own >= active AND dso IS NOT NULL
    UNION ALL
    -- A process is worth naming as one job of several, and only a source file tells those apart.
    SELECT profile, scope, name, at_least, at_most, promise, waiting, active FROM _named_gains('process', 2, $time)
    WHERE file IS NOT NULL QUALIFY on_cpu < 0.6 * needed_work OR count(*) OVER (PARTITION BY profile) >= 5
  ) g ON g.profile = member
  GROUP BY 1, 2, 3
), best AS (
  -- A function is the more useful answer, unless a process promises twice as much. Among jobs, unnamed code is the least useful.
  SELECT * FROM candidates QUALIFY row_number() OVER (PARTITION BY profile
    ORDER BY promise / CASE WHEN scope = 'process' THEN 2 WHEN has_jobs AND starts_with(name, 'unnamed code') THEN 4 ELSE 1 END DESC, scope, name) = 1
), facts AS (
  SELECT f.*, s.* EXCLUDE (profile), lacks_kernel, scope, name, at_least, at_most,
         CASE WHEN is_wait THEN 'Halving the wait in ' || name ELSE 'Making ' || name || ' twice as fast' END AS change,
         CAST(round(100 * ratio(at_least, length)) AS BIGINT) AS least_percent,
         CAST(round(100 * ratio(at_most, length)) AS BIGINT) AS most_percent,
         CASE WHEN recordings > 1 THEN 'these ' || recordings || ' runs' ELSE 'this run of ' || format_duration(length) END AS run,
         CASE WHEN amount IS NULL AND coalesce(on_cpu, 0) = 0 THEN 'empty'
              WHEN other_format IS NOT NULL THEN 'other format'
              WHEN role <> 'time' AND NOT has_switches THEN 'counts'
              WHEN NOT has_command THEN 'no end'
              WHEN NOT has_switches THEN 'unknown'
              WHEN throttled >= 0.25 THEN 'quota'
              WHEN paced >= 0.1 THEN 'deadline'
              WHEN blocked >= 0.5 THEN CASE WHEN 2 * timed >= blocked THEN 'timer' ELSE 'wait' END
              WHEN spinning >= 0.2 THEN 'spinning'
              WHEN starved >= 0.25 AND 2 * starved > preempted AND threads < 0.8 * coalesce(cpus, 1) THEN 'other programs'
              WHEN queued >= 0.4 OR all_busy >= 0.85 THEN 'CPUs'
              WHEN blocked >= 0.2 THEN 'both'
              WHEN busiest_share >= 0.85 THEN 'one thread'
              WHEN alone >= 0.5 THEN 'turns'
              ELSE 'threads' END AS bound,
         'perfql ' || CASE WHEN recordings > 1 THEN 'PROFILES' WHEN regexp_like(path, '^[\w/.][\w/.+-]*$') THEN path
                           ELSE '''' || replace(path, '''', '''\''''') || '''' END || _symbol_flags() AS invocation
  FROM _run_facts($pooled, $time) f
  LEFT JOIN sampled s ON s.profile = f.profile
  LEFT JOIN kernels k ON k.profile = f.profile
  LEFT JOIN best b ON b.profile = f.profile
), sentences AS (
  SELECT *, CASE bound
      WHEN 'empty' THEN concat('The recording is empty', ' at ' || nullif($time, ''), ': it has no samples, and no thread is known to have run.')
      WHEN 'other format' THEN 'The ' || other_format || ' format has no context switches, so it cannot tell what bounds a run.'
      WHEN 'counts' THEN 'No event here measures time, so the recording cannot tell what bounds the run.'
      WHEN 'no end' THEN concat('This is ', format_duration(length), ' of a running service or machine, so there is no total run time to shorten.',
                                ' On average ' || round(threads, 1) || ' threads were on a CPU.')
      WHEN 'unknown' THEN 'Switches were not recorded in ' || CASE WHEN recordings > 1 THEN 'all of ' ELSE '' END || run
                          || ', so waits cannot be told from work.'
      WHEN 'quota' THEN 'A cgroup''s CPU quota bounds ' || run || ': it took ' || format_percent(throttled) || ' of the time.'
      WHEN 'deadline' THEN 'A timer bounds ' || run || ': it sleeps until fixed times, in ' || longest_wait || '.'
      WHEN 'timer' THEN 'A timer bounds ' || run || ': ' || format_percent(blocked) || ' is spent asleep, longest in ' || longest_wait || '.'
      WHEN 'wait' THEN concat('Waiting bounds ', run, ': ', format_percent(blocked), ' is spent blocked',
                              ', longest in ' || nullif(longest_wait, 'an unknown wait'), '.')
      WHEN 'spinning' THEN 'Uneven work bounds ' || run || ': for ' || format_percent(spinning) || ' of it, a thread spins until another is done.'
      WHEN 'other programs' THEN 'A busy machine bounds ' || run || ': ' || format_percent(starved) || ' is spent waiting for a CPU.'
      WHEN 'CPUs' THEN 'The CPUs bound ' || run || ': all that it could use were busy for ' || format_percent(all_busy) || ' of it.'
      WHEN 'both' THEN concat('Work and ', CASE WHEN 2 * timed >= blocked THEN 'a timer' ELSE 'waiting' END, ' both bound ', run, ': ',
                              format_percent(blocked), ' is spent blocked', ', longest in ' || nullif(longest_wait, 'an unknown wait'), '.')
      WHEN 'one thread' THEN concat('One thread bounds ', run, ': ', coalesce(busiest, 'it'), ' ran for ', format_percent(busiest_share), ' of it.')
      WHEN 'turns' THEN 'One thread at a time bounds ' || run || ': for ' || format_percent(alone) || ' of it, no other had work.'
      ELSE 'The work of several threads bounds ' || run || ': ' || round(threads, 1) || ' ran on average, and all CPUs were busy for '
           || format_percent(all_busy) || ' of it.'
    END AS what_bounds, CASE
      WHEN bound = 'empty' THEN NULL
      WHEN bound = 'other format' THEN
        concat('Of ', event_name, ' (', amount, '), the largest share is in ', hottest, ': ', format_percent(hottest_share), '.')
      WHEN bound IN ('counts', 'no end') THEN
        'The largest share of ' || CASE WHEN role = 'time' THEN 'the CPU time' ELSE event_name END || ' is in ' || CASE WHEN role <> 'scheduler' THEN hottest END
        || ', ' || format_percent(hottest_share) || '.'
      WHEN bound = 'quota' THEN 'Raising the quota would help most.'
      WHEN bound = 'deadline' AND least_percent = 0 THEN 'Faster code would only sleep longer, so change the timer.'
      WHEN most_percent < 3 THEN 'No one function would save 3%, even if it were twice as fast.'
      WHEN least_percent = 0 THEN
        change || ' could save up to ' || most_percent || '%, or nothing: only trying it will tell.'
      WHEN least_percent = most_percent THEN
        change || ' would save about ' || most_percent || '% (' || format_duration(at_most / recordings) || ').'
      ELSE change || ' would save ' || least_percent || ' to ' || most_percent || '% ('
           || format_duration(at_least / recordings) || ' to ' || format_duration(at_most / recordings) || ').'
    END AS what_helps, CASE
      WHEN bound = 'empty' AND $time <> '' THEN invocation || ' -f summary, for the whole run'
      WHEN bound = 'empty' AND other_format IS NOT NULL THEN 'record again, for longer'
      WHEN bound = 'other format' THEN
        concat(invocation, ' -f hot_functions', CASE WHEN recordings > 1 THEN ' --set pooled=true' END,
               ', or perfql report --own-frames for the program''s own code')
      WHEN bound = 'empty' THEN 'perfql record -g -- COMMAND, for longer and with sampling on'
      WHEN basis = 'latency' AND blocked >= 0.2 AND has_command THEN 'sudo "$(which perfql)" record --as-user --off-cpu -g -- COMMAND, to see what it waits for'
      ELSE concat(invocation, ' -f ', CASE
          WHEN bound = 'no end' AND role <> 'time' THEN 'wall_time'
          WHEN bound IN ('counts', 'no end') THEN 'hot_functions'
          WHEN bound IN ('quota', 'deadline', 'timer', 'wait', 'other programs') OR name IS NULL THEN
            'wall_time' || CASE WHEN scope = 'process' AND basis = 'latency' THEN ' --set by=process' ELSE '' END
          WHEN scope = 'process' THEN 'gains --set by=process'
          ELSE 'gains' END,
        CASE WHEN recordings > 1 THEN ' --set pooled=true' END,
        CASE WHEN bound NOT IN ('counts', 'no end') THEN ' --set ''time=' || nullif($time, '') || '''' END,
        CASE WHEN bound = 'no end' AND has_switches THEN ', or -f stalls for slow requests' END)
    END AS next_command, CASE
      WHEN other_format IS NOT NULL THEN NULL
      WHEN regexp_like(hottest, '^_PyEval_EvalFrame|^unnamed code in (lib)?python') THEN
        'Python''s interpreter leads. For Python''s functions, open the file from: py-spy record -f speedscope -o py.json -- COMMAND'
      WHEN hottest = 'Interpreter' THEN
        'The JVM''s interpreter leads. For Java''s methods, open the file from: java -XX:StartFlightRecording=filename=app.jfr,settings=profile'
      WHEN regexp_like(hottest, '^Builtins_(\w+Handler|InterpreterEntry)|^BytecodeHandler:') THEN
        'V8''s interpreter leads. For JavaScript''s functions, open the file from: node --cpu-prof'
    END AS language
  FROM facts
), items AS (
  SELECT profile, unnest([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13]) AS place,
         unnest(['conclusion', 'next', 'language', 'wall-clock time', '  most of it', '  basis', 'CPU time', '  hottest', '  in the kernel',
                 'samples', 'command', 'machine', 'context switches']) AS item,
         unnest([
           concat_ws(' ', what_bounds, what_helps),
           next_command,
           language,
           format_duration(length) || ': ' || format_percent(running) || ' running, ' || format_percent(preempted)
             || ' waiting for a CPU, ' || format_percent(blocked) || ' blocked',
           costliest || ', ' || format_percent(costliest_share),
           CASE basis WHEN 'critical_path' THEN 'the critical path' WHEN 'latency' THEN 'latency, because wake-ups were not recorded' END,
           coalesce(format_duration(on_cpu) || ', or ' || round(threads, 1) || ' threads on average', CASE WHEN role = 'time' AND other_format IS NULL THEN 'by ' || event_name END),
           CASE WHEN role = 'time' AND other_format IS NULL THEN hottest || ', ' || format_percent(hottest_share) END,
           CASE WHEN role <> 'time' OR other_format IS NOT NULL THEN NULL WHEN lacks_kernel THEN 'not sampled: that needs root, and an event without :u' ELSE format_percent(kernel) END,
           concat(coalesce(array_to_string(array_slice(events, 1, 4), ', '), 'none'), CASE WHEN cardinality(events) > 4 THEN ', and more' END),
           CASE WHEN recordings = 1 THEN CASE WHEN length(cmdline) > 120 THEN left(cmdline, 119) || '…' ELSE cmdline END END,
           CASE WHEN hosts > 1 THEN hosts || ' hosts' ELSE machine END,
           CASE WHEN NOT has_switches AND other_format IS NULL THEN 'not recorded: wall-clock time and latency need --switch-events' END
         ]) AS value
  FROM sentences
)
SELECT item, value, profile
FROM items
WHERE value IS NOT NULL
ORDER BY profile, place;
