-- The samples that perf's filters leave. A filter that drops a sample takes it out of the result. One that hides it
-- makes is_shown false, so that the sample is in no row of a report but stays in the total.
--
-- Names are exact, as 'a,b' or ['a', 'b']. Lists of numbers are like '1-4,8'. With percentage => 'relative', every
-- filter drops.
--
--   Hiding    comms, dsos (by name or path), symbols (by name or hex address), pid, tid, socket_filter, parallelism,
--             symbol_filter (part of a name), exclude_other (unless a frame matches the regex parent),
--             tags (as 'key=value'; a sample must have one of the values of each key)
--   Dropping  cpu, hide_unresolved, time (seconds such as '12.5,13', or percentages of each profile such as '10%/2')
--
--   *: As in samples.
--   is_shown: False if a filter hides the sample.
CREATE FUNCTION filtered_samples(
  comms ANY DEFAULT NULL, dsos ANY DEFAULT NULL, symbols ANY DEFAULT NULL, pid ANY DEFAULT NULL, tid ANY DEFAULT NULL,
  symbol_filter TEXT DEFAULT NULL, parallelism TEXT DEFAULT NULL, socket_filter BIGINT DEFAULT NULL,
  parent TEXT DEFAULT '^sys_|^do_page_fault', exclude_other BOOLEAN DEFAULT false,
  cpu TEXT DEFAULT NULL, time TEXT DEFAULT NULL, hide_unresolved BOOLEAN DEFAULT false,
  percentage TEXT DEFAULT 'absolute', tags ANY DEFAULT NULL
) RETURNS TABLE AS
SELECT * FROM (
  SELECT *, (
        ($comms IS NULL OR array_has(name_list($comms), command))
    AND ($dsos IS NULL OR array_has(name_list($dsos), dso) OR array_has(name_list($dsos), dso_path))
    AND ($symbols IS NULL OR array_has(name_list($symbols), symbol) OR array_has(name_list($symbols), signature)
                          OR array_has(_hex_items(name_list($symbols)), ip))
    AND ($pid IS NULL OR array_has(CAST(name_list($pid) AS BIGINT[]), coalesce(pid, -1)))
    AND ($tid IS NULL OR array_has(CAST(name_list($tid) AS BIGINT[]), coalesce(tid, -1)))
    AND ($symbol_filter IS NULL OR strpos(signature, $symbol_filter) > 0)
    AND ($parallelism IS NULL OR in_cpu_list(parallelism, $parallelism))
    AND ($socket_filter IS NULL OR socket = $socket_filter)
    AND ($tags IS NULL OR _has_tags(map_keys(tags), map_values(tags), name_list($tags)))
    AND ($exclude_other IS NOT TRUE OR innermost_match(call_stack, $parent) IS NOT NULL)
  ) IS TRUE AS is_shown
  FROM samples
  WHERE ($cpu IS NULL OR in_cpu_list(cpu, $cpu))
    AND ($hide_unresolved IS NOT TRUE OR symbol IS NOT NULL)
    AND ($time IS NULL OR in_time_ranges(time, $time,
           (SELECT min(first_time) FROM _sample_times t WHERE t.profile = samples.profile),
           (SELECT max(last_time) FROM _sample_times t WHERE t.profile = samples.profile)))
    AND (lower(coalesce($percentage, 'absolute')) IN ('absolute', 'relative')
         OR _refuse('percentage is ''absolute'' or ''relative'', not ''' || $percentage || ''''))
)
WHERE is_shown OR lower($percentage) IS DISTINCT FROM 'relative';
