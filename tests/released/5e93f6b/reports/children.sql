-- The functions that cost most with all that they call.
--
--   $top = 20: How many rows for each profile and event.
--   percent: The share of the event's period with the function anywhere on the stack.
--   self_percent: The share in the function itself.
--   symbol: The function.
--   dso: The object that holds it.
--   event: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the profile has no samples.
SELECT children AS percent, self AS self_percent, symbol, dso, event, profile
FROM self_and_children
QUALIFY row_number() OVER (PARTITION BY profile, event ORDER BY children DESC, symbol, dso) <= $top
ORDER BY profile, event, percent DESC, symbol, dso;
