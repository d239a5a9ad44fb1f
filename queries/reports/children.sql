-- The functions that cost most with all that they call.
--
--   $top = 20: How many rows for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of the event's period with the function anywhere on the stack.
--   self_percent: The share in the function itself.
--   symbol: The function.
--   dso: The object that holds it.
--   event: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the profile has no samples.
WITH sums AS (
  SELECT pooled_profile(profile, $pooled) AS profile, CASE WHEN $pooled THEN event_name ELSE event END AS event,
         dso, symbol, signature, sum(children_period) AS children, sum(self_period) AS self
  FROM self_and_children JOIN (SELECT profile, event, event_name FROM events) USING (profile, event)
  GROUP BY 1, 2, 3, 4, 5
)
SELECT 100 * ratio(children, sum(self) OVER of_event) AS percent, 100 * ratio(self, sum(self) OVER of_event) AS self_percent,
       symbol, dso, event, profile
FROM sums
WINDOW of_event AS (PARTITION BY profile, event)
QUALIFY row_number() OVER (PARTITION BY profile, event ORDER BY children DESC, symbol, dso) <= $top
ORDER BY profile, event, percent DESC, symbol, dso;
