-- What changed between two profiles, by the keys listed in sort. Either side may name several runs, as in
-- in_profiles(), which are averaged.
--
-- A row is a regression if its share rose by more than the noise and than threshold percentage points, and its
-- amount rose by more than its own noise too. A share alone also rises when something else gets faster. Functions and
-- lines get no verdict if an object has names on one side only.
--
--   event_name: Events pair by this.
--   dso, symbol, signature, comm, process, pid, tid, cpu, mode, cgroup, parallelism, srcfile, srcline, label: The
--     keys. Those that sort does not list are NULL, except that signature comes with symbol.
--   old_overhead, new_overhead: Percent of the event's period. NULL where the side lacks the event.
--   delta: new_overhead - old_overhead.
--   ratio: new_period / old_period.
--   noise: How large a delta chance can make, in any of the event's rows, in 999 of 1000 comparisons.
--   old_period, new_period: The period of one run.
--   change: new_period - old_period.
--   verdict: regression, improvement, or NULL for neither.
--   rank: The event's regressions come first, then its improvements and the rest, each by the size of delta.
--   old_samples, new_samples: The samples of all the side's runs.
--   old_latency, new_latency: Percent of the event's latency. NULL unless all the side's runs have switch records.
--   old_wall, new_wall: The latency of one run.
--   latency_delta, latency_ratio, latency_noise, latency_change, latency_verdict, latency_rank: The same for latency.
CREATE FUNCTION profile_diff(old TEXT, new TEXT, sort TEXT DEFAULT 'dso,symbol', threshold DOUBLE DEFAULT 0.5)
RETURNS TABLE AS
WITH _runs AS (
  SELECT profile, event_name, is_new, count(*) OVER (PARTITION BY event_name, is_new) AS runs,
         -- Each is added to a side's figures: 0, or NULL if the side could not have measured them.
         min(CASE WHEN NOT is_new THEN 0.0 END) OVER pair AS old_zero,
         min(CASE WHEN is_new THEN 0.0 END) OVER pair AS new_zero,
         CASE WHEN bool_and(CASE WHEN NOT is_new THEN has_switches END) OVER pair THEN 0.0 END AS old_wall_zero,
         CASE WHEN bool_and(CASE WHEN is_new THEN has_switches END) OVER pair THEN 0.0 END AS new_wall_zero
  FROM (SELECT DISTINCT profile, event_name, is_new FROM _compared_events($old, $new))
  JOIN (SELECT profile, has_switches FROM profiles WHERE in_profiles(profile, $old) OR in_profiles(profile, $new))
    USING (profile)
  WINDOW pair AS (PARTITION BY event_name)
), _sides AS (
  -- The variance of a mean is that of sampling, or that between the runs if they differ by more.
  SELECT event_name, keys, is_new, old_zero, new_zero, old_wall_zero, new_wall_zero, sum(samples) AS samples,
         sum(overhead) / runs AS overhead,
         greatest(sum(overhead_variance), runs * ratio(sum(overhead * overhead) - pow(sum(overhead), 2) / runs, runs - 1)) / pow(runs, 2)
           AS overhead_variance,
         sum(period) / runs AS period,
         greatest(sum(period_squares), runs * ratio(sum(period * period) - pow(sum(period), 2) / runs, runs - 1)) / pow(runs, 2)
           AS period_variance,
         sum(latency) / runs AS latency,
         greatest(sum(latency_variance), runs * ratio(sum(latency * latency) - pow(sum(latency), 2) / runs, runs - 1)) / pow(runs, 2)
           AS latency_variance,
         sum(wall) / runs AS wall,
         greatest(sum(wall_squares), runs * ratio(sum(wall * wall) - pow(sum(wall), 2) / runs, runs - 1)) / pow(runs, 2)
           AS wall_variance
  FROM _runs JOIN _run_shares(
    $old, $new, string_to_array(lower(replace($sort, ' ', '')), ','), (SELECT names FROM _renamed_program($old, $new))
  ) USING (profile, event_name)
  GROUP BY 1, 2, 3, 4, 5, 6, 7, runs
), _pairs AS (
  SELECT event_name, keys,
         -- A normal error passes z standard errors with a chance below exp(-z^2 / 2). The rows share 1 in 1000.
         sqrt(2 * ln(1000.0 * count(*) OVER (PARTITION BY event_name))) AS z,
         coalesce(sum(samples) FILTER (WHERE NOT is_new), 0) AS old_samples,
         coalesce(sum(samples) FILTER (WHERE is_new), 0) AS new_samples,
         old_zero + coalesce(sum(overhead) FILTER (WHERE NOT is_new), 0) AS old_overhead,
         new_zero + coalesce(sum(overhead) FILTER (WHERE is_new), 0) AS new_overhead,
         old_zero + new_zero + sqrt(greatest(sum(overhead_variance), 0)) AS overhead_error,
         old_zero + coalesce(sum(period) FILTER (WHERE NOT is_new), 0) AS old_period,
         new_zero + coalesce(sum(period) FILTER (WHERE is_new), 0) AS new_period,
         sqrt(greatest(sum(period_variance), 0)) AS period_error,
         old_wall_zero + coalesce(sum(latency) FILTER (WHERE NOT is_new), 0) AS old_latency,
         new_wall_zero + coalesce(sum(latency) FILTER (WHERE is_new), 0) AS new_latency,
         old_wall_zero + new_wall_zero + sqrt(greatest(sum(latency_variance), 0)) AS latency_error,
         old_wall_zero + coalesce(sum(wall) FILTER (WHERE NOT is_new), 0) AS old_wall,
         new_wall_zero + coalesce(sum(wall) FILTER (WHERE is_new), 0) AS new_wall,
         sqrt(greatest(sum(wall_variance), 0)) AS wall_error
  FROM _sides
  GROUP BY 1, 2, old_zero, new_zero, old_wall_zero, new_wall_zero
), _changes AS (
  SELECT *, new_overhead - old_overhead AS delta, z * overhead_error AS noise, new_period - old_period AS change,
         new_latency - old_latency AS latency_delta, z * latency_error AS latency_noise,
         new_wall - old_wall AS latency_change,
         NOT regexp_like($sort, 'symbol|src', 'i') OR (SELECT objects FROM _lost_names($old, $new)) IS NULL AS has_names
  FROM _pairs
), _verdicts AS (
  SELECT *,
         CASE WHEN has_names AND abs(delta) > greatest(noise, $threshold) AND change * signum(delta) > z * period_error
              THEN CASE WHEN delta > 0 THEN 'regression' ELSE 'improvement' END
         END AS verdict,
         CASE WHEN has_names AND abs(latency_delta) > greatest(latency_noise, $threshold)
               AND latency_change * signum(latency_delta) > z * wall_error
              THEN CASE WHEN latency_delta > 0 THEN 'regression' ELSE 'improvement' END
         END AS latency_verdict
  FROM _changes
)
SELECT event_name, keys['dso'] AS dso, keys['symbol'] AS symbol, keys['signature'] AS signature, keys['comm'] AS comm,
       keys['process'] AS process, keys['pid'] AS pid, keys['tid'] AS tid, keys['cpu'] AS cpu, keys['mode'] AS mode,
       keys['cgroup'] AS cgroup, keys['parallelism'] AS parallelism, keys['srcfile'] AS srcfile,
       keys['srcline'] AS srcline, keys['label'] AS label,
       old_overhead, new_overhead, delta, ratio(new_period, old_period) AS ratio, noise,
       old_period, new_period, change, verdict,
       CAST(row_number() OVER (
         PARTITION BY event_name
         ORDER BY verdict DESC NULLS LAST, round(abs(delta), 9) DESC NULLS LAST, new_period DESC, old_period DESC, keys
       ) AS BIGINT) AS rank,
       old_samples, new_samples,
       old_latency, new_latency, old_wall, new_wall,
       latency_delta, ratio(new_wall, old_wall) AS latency_ratio, latency_noise, latency_change, latency_verdict,
       CAST(row_number() OVER (
         PARTITION BY event_name
         ORDER BY latency_verdict DESC NULLS LAST, round(abs(latency_delta), 9) DESC NULLS LAST, new_period DESC, keys
       ) AS BIGINT) AS latency_rank
FROM _verdicts
WHERE (SELECT is_comparable FROM _comparable($old, $new, NULL)) AND (
  SELECT _refuse(min('there is no sort key ''' || name || '''; use ' || array_to_string(known, ', ')))
  FROM (
    SELECT unnest(string_to_array(lower(replace($sort, ' ', '')), ',')) AS name,
           ['dso', 'symbol', 'comm', 'process', 'pid', 'tid', 'cpu', 'mode', 'cgroup', 'parallelism', 'srcfile', 'srcline',
            'label'] AS known
  )
  WHERE NOT array_has(known, name)
);
