-- The weight of all samples: 'period', 'latency' or 'samples'.
CREATE FUNCTION _samples_weight(weight TEXT) RETURNS TABLE AS
SELECT CASE WHEN $weight = 'period' THEN CAST(sum(period) AS DOUBLE) WHEN $weight = 'latency' THEN sum(latency)
            ELSE CAST(sum(sample_count) AS DOUBLE) END AS weight
FROM samples;
