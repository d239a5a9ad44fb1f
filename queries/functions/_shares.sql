-- The rows of a table added up by all its columns but sample_count, period and latency, with each row's shares of its event.
CREATE FUNCTION _shares(rows TEXT) RETURNS TABLE AS
SELECT * EXCLUDE (samples, period, wall),
       100 * ratio(period, sum(period) OVER per_event) AS overhead_percent,
       100 * ratio(wall, sum(wall) OVER per_event) AS latency_percent,
       samples, period, wall
FROM (
  SELECT * EXCLUDE (sample_count, period, latency), sum(sample_count) AS samples, sum(period) AS period, sum(latency) AS wall
  FROM query_table($rows) GROUP BY ALL
)
WINDOW per_event AS (PARTITION BY profile, event);
