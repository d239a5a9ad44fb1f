-- The period of an event in each slice of one profile's run.
CREATE FUNCTION _activity(event TEXT, slices BIGINT) RETURNS TABLE AS
SELECT origin + (time - origin) / width * width AS time, width, count(*) AS samples, sum(period) AS period
FROM _slice_scales($slices, NULL, NULL) JOIN samples USING (profile)
WHERE event_name = $event AND time IS NOT NULL
GROUP BY 1, 2 ORDER BY 1;
