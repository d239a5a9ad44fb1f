-- The call stacks that ran most.
--
--   $top = 20: How many rows for each profile and event.
--   $depth = 6: How many of the innermost frames count.
--   $pooled = false: Whether all profiles count as one.
--   percent: The share of the event's period.
--   samples: How many samples.
--   stack: The frames, innermost first.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the profile has no samples.
WITH weights AS (
  SELECT pooled_profile(profile, $pooled) AS profile, event_name, stack_id, sum(period) AS period, count(*) AS samples
  FROM samples GROUP BY 1, 2, 3
), named AS (
  SELECT 100 * ratio(period, whole_period) AS percent, samples, array_to_string(array_reverse(stack), ' < ') AS stack, event_name,
         profile, period
  FROM _fold_stacks(
    (SELECT * FROM _named_nodes()), (SELECT * FROM weights), (SELECT 'callers' AS direction, $depth AS levels, $top AS heaviest)
  )
)
SELECT * EXCLUDE (period)
FROM named
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY period DESC, stack) <= $top
ORDER BY profile, event_name, percent DESC, stack;
