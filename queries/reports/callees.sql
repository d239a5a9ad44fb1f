-- What a function calls.
-- A stack counts once, at its innermost call of the function, and direct recursion is one call.
--
--   $symbol = '': The function. By default, the one whose direct callees ran most.
--   $top = 20: How many rows for each profile and event.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of all that was sampled in or under the function.
--   samples: How many samples.
--   callee: The function that it called, or NULL for its own code.
--   symbol: The function.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: no stack holds that function. Check its name with hot_functions, and record with -g.
SELECT percent, samples, neighbour AS callee, symbol, event_name, profile
FROM _top_neighbours($symbol, $top, 'callees', $pooled)
ORDER BY profile, event_name, percent DESC, callee;
