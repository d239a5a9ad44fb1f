-- Each command's work on each kind of core.
--
--   $top = 20: How many commands for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   comm: The command.
--   pmu: The kind of core, such as cpu_core or cpu_atom.
--   percent: The share of the command's period.
--   samples: How many samples.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the machine has one kind of core, or the samples say neither their core's PMU nor their CPU.
WITH kinds AS (
  SELECT profile, pmu FROM pmus WHERE is_core QUALIFY count(*) OVER (PARTITION BY profile) > 1
), weights AS (
  SELECT profile, event_name, comm, pmu, cpu, count(*) AS samples, sum(period) AS period FROM samples GROUP BY 1, 2, 3, 4, 5
), placed AS (
  -- A software event has no core PMU, but its CPU has.
  SELECT pooled_profile(w.profile, $pooled) AS profile, event_name, comm, k.pmu,
         sum(samples) AS samples, sum(period) AS period
  FROM weights w
  LEFT JOIN cpus c ON c.profile = w.profile AND c.cpu = w.cpu
  JOIN kinds k ON k.profile = w.profile AND k.pmu = coalesce(c.pmu, w.pmu)
  GROUP BY 1, 2, 3, 4
)
SELECT comm, pmu, 100 * ratio(period, total) AS percent, samples, event_name, profile
FROM (SELECT *, sum(period) OVER (PARTITION BY profile, event_name, comm) AS total FROM placed)
QUALIFY dense_rank() OVER (PARTITION BY profile, event_name ORDER BY total DESC, comm) <= $top
ORDER BY profile, event_name, total DESC, comm, pmu;
