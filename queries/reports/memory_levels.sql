-- Which level of memory served accesses, at what cost.
--
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of the event's weight or, where it has none, of its samples.
--   samples: How many samples.
--   op: load, store, prefetch or exec.
--   level: The cache or memory.
--   hit: Whether the access hit there.
--   mean_weight: The mean cost, usually in cycles.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the samples do not say where their data came from. Record with perf mem record.
WITH levels AS (
  SELECT pooled_profile(profile, $pooled) AS profile, event_name,
         mem_op(data_src) AS op, mem_level(data_src) AS level, mem_hit(data_src) AS hit,
         count(*) AS samples, sum(weight) AS weight
  FROM samples
  WHERE mem_op(data_src) IS NOT NULL OR mem_level(data_src) IS NOT NULL
  GROUP BY 1, 2, 3, 4, 5
)
SELECT 100 * coalesce(ratio(weight, sum(weight) OVER same_event), ratio(samples, sum(samples) OVER same_event)) AS percent,
       samples, op, level, hit, ratio(weight, samples) AS mean_weight, event_name, profile
FROM levels
WINDOW same_event AS (PARTITION BY profile, event_name)
ORDER BY profile, event_name, percent DESC, op, level, hit;
