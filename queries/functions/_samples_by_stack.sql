-- Samples by stack, for the weights 'period', 'latency' and 'samples', in the columns of _time_by_stack and with their event.
CREATE FUNCTION _samples_by_stack(weight TEXT) RETURNS TABLE AS
SELECT profile, event_name, comm, stack_id,
       CASE WHEN $weight = 'period' THEN CAST(sum(period) AS DOUBLE) WHEN $weight = 'latency' THEN sum(latency)
            ELSE CAST(sum(sample_count) AS DOUBLE) END AS weight,
       CAST(NULL AS TEXT) AS leaf
FROM samples
WHERE $weight IN ('period', 'latency', 'samples')
GROUP BY profile, event_name, comm, stack_id;
