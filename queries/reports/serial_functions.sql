-- The functions that ran while no other thread did, or was waiting for a CPU.
--
--   $top = 20: How many rows for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   percent: The share of the event's serial period.
--   samples: How many samples.
--   symbol: The function.
--   dso: The object that holds it.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: no sample was taken while one thread ran alone, or the profile was recorded without --switch-events.
SELECT 100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY profile, event_name)) AS percent,
       count(*) AS samples, symbol, dso, event_name, profile
FROM (SELECT pooled_profile(profile, $pooled) AS profile, event_name, event_role, symbol, dso, period, latency, runnable
      FROM filtered_samples(time => nullif($time, '')))
WHERE runnable = 1 AND latency > 0 AND event_role IN ('time', 'count')
GROUP BY profile, event_name, symbol, dso
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY sum(period) DESC, symbol, dso) <= $top
ORDER BY profile, event_name, percent DESC, symbol, dso;
