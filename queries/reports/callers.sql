-- Who calls a function.
-- A stack counts once, at its innermost call of the function, and direct recursion is one call.
--
--   $symbol = '': The function. By default, the one that ran most.
--   $top = 20: How many rows for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of all that was sampled in or under the function.
--   samples: How many samples.
--   caller: The function that called it, or NULL where the stack ends.
--   symbol: The function.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: no stack holds that function. Check its name with hot_functions, and record with -g.
SELECT percent, samples, neighbour AS caller, symbol, event_name, profile
FROM _top_neighbours($symbol, $top, 'callers', $pooled)
ORDER BY profile, event_name, percent DESC, caller;
