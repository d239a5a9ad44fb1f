-- The weight of all samples: 'period' or 'latency'.
CREATE FUNCTION _samples_weight(weight TEXT) RETURNS TABLE AS
SELECT CASE WHEN $weight = 'period' THEN CAST(sum(period) AS DOUBLE) ELSE sum(latency) END AS weight FROM samples;
