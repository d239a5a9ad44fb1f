-- The longest stretches in which at most one thread ran or was waiting for a CPU.
--
--   $top = 20: How many rows for each profile.
--   $time = '': Only those that touch this time: seconds (12.5,13) or percentages (10%-20%).
--   percent: The share of the whole run.
--   start_ms: When it begins, in milliseconds from the start of the run.
--   ms: How long it lasts.
--   idle_ms: The part in which no thread ran at all.
--   symbol: The function with the most samples in it. NULL if samples cover less than half of its running time.
--   profile: The profile's name.
-- If empty: the run has no serial phase, or was recorded without --switch-events.
WITH longest AS (
  SELECT * FROM _phases p
  WHERE coalesce($time, '') = '' OR EXISTS (
    SELECT 1 FROM _windows w WHERE w.profile = p.profile AND of_time = coalesce($time, '') AND opens < time + duration AND time < closes
  )
  QUALIFY row_number() OVER (PARTITION BY p.profile ORDER BY duration DESC, time) <= $top
)
SELECT share AS percent, (time - start_time) / 1e6 AS start_ms, duration / 1e6 AS ms, (duration - busy) / 1e6 AS idle_ms,
       symbol, profile
FROM runs JOIN _named_phases('longest') USING (profile)
ORDER BY profile, ms DESC, start_ms;
