-- The source lines that ran most.
--
--   $top = 20: How many rows for each profile and event.
--   percent: The share of the event's period.
--   samples: How many samples.
--   srcline: file:line, or NULL without debug information.
--   symbol: The function.
--   dso: The object that holds it.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the profile has no samples.
SELECT 100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY profile, event_name)) AS percent,
       count(*) AS samples, srcline, symbol, dso, event_name, profile
FROM samples
GROUP BY profile, event_name, srcline, symbol, dso
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY sum(period) DESC, srcline, symbol, dso) <= $top
ORDER BY profile, event_name, percent DESC, srcline, symbol, dso;
