-- The source lines that ran most. Code that was inlined from a library counts for the line that uses it.
--
--   $top = 20: How many rows for each profile and event.
--   $symbol = '': Only the lines of this function.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of the event's period.
--   samples: How many samples.
--   srcline: file:line, or NULL without debug information.
--   symbol: The function.
--   dso: The object that holds it.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
--   inlined: The three lines of a library that ran most under it, with their percent.
--   amount: The period with its unit. Snapshots that are pooled give their mean.
-- If empty: the profile has no samples, or none in that function; check its name with hot_functions.
WITH lines AS (
  SELECT profile, event_name, own_srcline, srcline, symbol, dso, sum(sample_count) AS samples, sum(period) AS period,
         100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY profile, event_name)) AS percent
  FROM (SELECT pooled_profile(profile, $pooled) AS profile, event_name, own_srcline, srcline, symbol, dso, sample_count, period FROM samples)
  GROUP BY profile, event_name, own_srcline, srcline, symbol, dso
), own AS (
  SELECT sum(percent) AS percent, sum(samples) AS samples, sum(period) AS period, own_srcline AS srcline, symbol, dso, event_name, profile,
         array_agg(concat(lines.srcline, ' ', round(percent, 1), '%') ORDER BY percent DESC, lines.srcline)
           FILTER (WHERE lines.srcline <> own_srcline) AS beneath
  FROM lines WHERE $symbol = '' OR symbol = $symbol
  GROUP BY profile, event_name, own_srcline, symbol, dso
)
SELECT percent, samples, srcline, symbol, dso, event_name, profile, array_to_string(array_slice(beneath, 1, 3), ', ') AS inlined,
       format_amount(period / snapshots, unit) AS amount
FROM _event_scales($pooled) JOIN own USING (profile, event_name)
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY percent DESC, srcline, symbol, dso) <= $top
ORDER BY profile, NOT is_default, event_name, percent DESC, srcline, symbol, dso;
