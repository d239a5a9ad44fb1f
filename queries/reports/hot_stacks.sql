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
--   amount: The period with its unit. Snapshots that are pooled give their mean.
-- If empty: the profile has no samples.
WITH weights AS (
  SELECT pooled_profile(profile, $pooled) AS profile, event_name, stack_id, sum(period) AS period, sum(sample_count) AS samples
  FROM samples GROUP BY 1, 2, 3
), named AS (
  SELECT 100 * ratio(period, whole_period) AS percent, samples, array_to_string(array_reverse(stack), ' < ') AS stack, event_name,
         profile, period
  FROM _fold_stacks(
    (SELECT * FROM _named_nodes()), (SELECT * FROM weights), (SELECT 'callers' AS direction, $depth AS levels, $top AS heaviest)
  )
)
SELECT percent, nullif(samples, 0) AS samples, stack, event_name, profile, format_amount(period / snapshots, unit) AS amount
FROM _event_scales($pooled) JOIN named USING (profile, event_name)
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY period DESC, stack) <= $top
ORDER BY profile, NOT is_default, event_name, percent DESC, stack;
