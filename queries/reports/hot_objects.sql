-- The programs and libraries that ran most.
--
--   $top = 20: How many rows for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of the event's period.
--   samples: How many samples.
--   dso: The object.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the profile has no samples.
SELECT 100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY profile, event_name)) AS percent,
       sum(sample_count) AS samples, dso, event_name, profile
FROM (SELECT pooled_profile(profile, $pooled) AS profile, event_name, dso, sample_count, period FROM samples)
GROUP BY profile, event_name, dso
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY sum(period) DESC, dso) <= $top
ORDER BY profile, event_name, percent DESC, dso;
