-- What was recorded, and where to look first.
--
--   item: What the row tells.
--   value: The answer, as text.
--   profile: The profile's name.
-- If empty: no profile could be read.
WITH functions AS (
  SELECT profile, event_name, coalesce(symbol, dso, 'unknown code') AS name, count(*) AS samples,
         sum(period) AS period, sum(latency) AS latency, min(time) AS first_time, max(time) AS last_time,
         sum(CASE WHEN parallelism = 1 THEN latency ELSE 0 END) AS serial,
         sum(CASE WHEN mode = 'kernel' THEN period ELSE 0 END) AS kernel
  FROM samples
  GROUP BY 1, 2, 3
), totals AS (
  SELECT profile, event_name, sum(samples) AS samples, max(last_time) - min(first_time) AS span,
         first_value(name ORDER BY period DESC, name) AS hottest,
         100 * ratio(max(period), sum(period)) AS hottest_percent,
         first_value(name ORDER BY latency DESC NULLS LAST, name) AS slowest,
         100 * ratio(max(latency), sum(latency)) AS slowest_percent,
         100 * ratio(sum(serial), sum(latency)) AS serial_percent,
         100 * ratio(sum(kernel), sum(period)) AS kernel_percent,
         ratio(sum(period), sum(latency)) AS parallelism
  FROM functions
  GROUP BY 1, 2
), items AS (
  SELECT profile, '' AS event_name, unnest([1, 2, 3]) AS place,
         unnest(['command', 'machine', 'context switches']) AS item,
         unnest([cmdline,
                 nullif(concat_ws(', ', hostname, cpu_desc, cpus_online || ' CPUs', os_release), ''),
                 CASE WHEN has_switches THEN 'recorded' ELSE 'not recorded: latency needs --switch-events' END]) AS value
  FROM profiles
  UNION ALL
  SELECT profile, event_name, unnest([1, 2, 3, 4, 5]) AS place,
         unnest([event_name, '  in the kernel', '  most overhead', '  most latency', '  parallelism']) AS item,
         unnest([concat(samples, ' samples', ' over ' || round(span / 1e6, 3) || ' ms'),
                 round(kernel_percent, 1) || '%',
                 hottest || ', ' || round(hottest_percent, 1) || '%',
                 slowest || ', ' || round(slowest_percent, 1) || '%',
                 round(parallelism, 2) || ' on average; ' || round(serial_percent, 1) || '% of the latency is serial']) AS value
  FROM totals
)
SELECT item, value, profile
FROM items
WHERE value IS NOT NULL
ORDER BY profile, event_name, place;
