-- The functions that ran most.
--
--   $top = 20: How many rows for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of the event's period.
--   samples: How many samples.
--   symbol: The function, or NULL for all unresolved code of the object.
--   dso: The object that holds it.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
--   amount: The period with its unit. Snapshots that are pooled give their mean.
-- If empty: the profile has no samples.
SELECT percent, samples, symbol, dso, event_name, profile, format_amount(period / snapshots, unit) AS amount
FROM _event_scales($pooled) JOIN (
  SELECT 100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY profile, event_name)) AS percent,
         sum(sample_count) AS samples, sum(period) AS period, symbol, dso, event_name, profile
  FROM (SELECT pooled_profile(profile, $pooled) AS profile, event_name, symbol, dso, sample_count, period FROM samples)
  GROUP BY profile, event_name, symbol, dso
  QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY sum(period) DESC, symbol, dso) <= $top
) USING (profile, event_name)
ORDER BY profile, NOT is_default, event_name, percent DESC, symbol, dso;
