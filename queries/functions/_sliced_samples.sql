-- An event's period by thread and stack, in the columns of _time_by_stack, and by slices of a width from an origin.
-- Snapshots of several profiles give their mean.
CREATE FUNCTION _sliced_samples(event TEXT, origin BIGINT DEFAULT NULL, width BIGINT DEFAULT NULL) RETURNS TABLE AS
SELECT comm, pid, tid, stack_id, CAST(NULL AS TEXT) AS leaf, slice, period / snapshots AS weight
FROM _event_scales(true) CROSS JOIN (
  SELECT comm, pid, tid, stack_id, (time - $origin) / $width AS slice, sum(period) AS period FROM samples WHERE event_name = $event GROUP BY ALL
)
WHERE event_name = $event;
