-- What changed between two sides, by the keys listed in sort. A side is what in_profiles() takes, such as a folder or
-- 'version=1', and its runs are averaged. With by, each value of that label is judged apart.
--
-- A row is a regression if its share rose by more than the noise and than threshold percentage points, and its
-- amount rose by more than its own noise too. A share alone also rises when something else gets faster. If the sides are
-- commands that took turns, the amount alone may decide. Functions and lines get no verdict if an object has names on one
-- side only. latency => false leaves the columns of latency NULL, which is faster.
--
--   event_name: Events pair by this.
--   dso, symbol, signature, comm, process, pid, tid, cpu, mode, cgroup, parallelism, srcfile, srcline, label: The
--     keys. Those that sort does not list are NULL, except that signature comes with symbol. Names are those of stable_name().
--   old_overhead, new_overhead: Percent of the event's period. NULL where the side lacks the event.
--   delta: new_overhead - old_overhead.
--   ratio: new_period / old_period.
--   noise: How large a delta chance can make, in any of the event's rows, in 999 of 1000 comparisons. NULL, and no
--     verdict, if sample_count is.
--   old_period, new_period: The period of one run.
--   change: new_period - old_period.
--   verdict: regression, improvement, or NULL for neither.
--   rank: The event's regressions come first, then its improvements and the rest, each by the size of delta.
--   old_samples, new_samples: The samples of all the side's runs.
--   old_latency, new_latency: Percent of the event's latency. NULL unless all the side's runs have switch records.
--   old_wall, new_wall: The latency of one run.
--   latency_delta, latency_ratio, latency_noise, latency_change, latency_verdict, latency_rank: The same for latency.
--   old_total, new_total, old_total_wall, new_total_wall: The event's whole period and latency in one run.
--   group_label: The value of the label by.
CREATE FUNCTION profile_diff(
  old TEXT, new TEXT, sort TEXT DEFAULT 'dso,symbol', threshold DOUBLE DEFAULT 0.5, by TEXT DEFAULT NULL, latency BOOLEAN DEFAULT true
) RETURNS TABLE AS
WITH _both AS (
  SELECT group_key, event_name, keys, max(old_samples) AS old_samples, max(new_samples) AS new_samples,
         max(CASE WHEN NOT is_latency THEN old_share END) AS old_overhead, max(CASE WHEN is_latency THEN old_share END) AS old_latency,
         max(CASE WHEN NOT is_latency THEN new_share END) AS new_overhead, max(CASE WHEN is_latency THEN new_share END) AS new_latency,
         max(CASE WHEN NOT is_latency THEN delta END) AS delta, max(CASE WHEN is_latency THEN delta END) AS latency_delta,
         max(CASE WHEN NOT is_latency THEN noise END) AS noise, max(CASE WHEN is_latency THEN noise END) AS latency_noise,
         max(CASE WHEN NOT is_latency THEN old_amount END) AS old_period, max(CASE WHEN is_latency THEN old_amount END) AS old_wall,
         max(CASE WHEN NOT is_latency THEN new_amount END) AS new_period, max(CASE WHEN is_latency THEN new_amount END) AS new_wall,
         max(CASE WHEN NOT is_latency THEN change END) AS change, max(CASE WHEN is_latency THEN change END) AS latency_change,
         max(CASE WHEN NOT is_latency THEN old_total END) AS old_total, max(CASE WHEN is_latency THEN old_total END) AS old_total_wall,
         max(CASE WHEN NOT is_latency THEN new_total END) AS new_total, max(CASE WHEN is_latency THEN new_total END) AS new_total_wall,
         max(CASE WHEN NOT is_latency THEN verdict END) AS verdict, max(CASE WHEN is_latency THEN verdict END) AS latency_verdict,
         max(CASE WHEN NOT is_latency THEN rank END) AS rank, max(CASE WHEN is_latency THEN rank END) AS latency_rank
  FROM _key_changes($old, $new, $sort, $threshold, $by, $latency)
  GROUP BY 1, 2, 3
)
SELECT event_name, keys['dso'] AS dso, keys['symbol'] AS symbol, keys['signature'] AS signature, keys['comm'] AS comm,
       keys['process'] AS process, keys['pid'] AS pid, keys['tid'] AS tid, keys['cpu'] AS cpu, keys['mode'] AS mode,
       keys['cgroup'] AS cgroup, keys['parallelism'] AS parallelism, keys['srcfile'] AS srcfile,
       keys['srcline'] AS srcline, keys['label'] AS label,
       old_overhead, new_overhead, delta, ratio(new_period, old_period) AS ratio, noise,
       old_period, new_period, change, verdict, rank, old_samples, new_samples,
       old_latency, new_latency, old_wall, new_wall,
       latency_delta, ratio(new_wall, old_wall) AS latency_ratio, latency_noise, latency_change, latency_verdict, latency_rank,
       old_total, new_total, old_total_wall, new_total_wall, nullif(group_key, '') AS group_label
FROM _both
WHERE (SELECT is_comparable FROM _comparable($old, $new, NULL))
  AND (SELECT _refuse(CASE WHEN $by <> '' AND max(group_key) = '' THEN 'no profile has the label ' || $by || '; profiles.labels lists them' END)
       FROM _compared_runs($old, $new, $by)) AND (
  SELECT _refuse(min('there is no sort key ''' || name || '''; use ' || array_to_string(known, ', ')))
  FROM (
    SELECT unnest(string_to_array(lower(replace($sort, ' ', '')), ',')) AS name,
           ['dso', 'symbol', 'comm', 'process', 'pid', 'tid', 'cpu', 'mode', 'cgroup', 'parallelism', 'srcfile', 'srcline',
            'label'] AS known
  )
  WHERE NOT array_has(known, name)
);
