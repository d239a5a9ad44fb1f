-- The functions that cost most wall-clock time while they ran. One that runs alone costs more than its CPU time
-- suggests. The report wall_time also has the waits.
--
--   $top = 20: How many rows for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   $time = '': Only this time: seconds (12.5,13) or percentages (10%-20%).
--   percent: The share of the event's latency.
--   overhead: The share of the event's period, for comparison.
--   threads: How many threads ran meanwhile, on average.
--   symbol: The function.
--   dso: The object that holds it.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: no sample has a known latency.
SELECT 100 * ratio(sum(latency), sum(sum(latency)) OVER (PARTITION BY profile, event_name)) AS percent,
       100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY profile, event_name)) AS overhead,
       round(ratio(sum(period), sum(latency)), 2) AS threads,
       symbol, dso, event_name, profile
FROM (SELECT pooled_profile(profile, $pooled) AS profile, event_name, event_role, symbol, dso, period, latency
      FROM filtered_samples(time => nullif($time, '')))
WHERE latency > 0 AND event_role IN ('time', 'count')
GROUP BY profile, event_name, symbol, dso
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY sum(latency) DESC, symbol, dso) <= $top
ORDER BY profile, event_name, percent DESC, symbol, dso;
