-- For each profile, the span that a timeline shows and the width of its slices.
CREATE FUNCTION _slice_scales(slices BIGINT, start_time BIGINT, end_time BIGINT) RETURNS TABLE AS
SELECT profile, origin, until, (until - origin + $slices - 1) / $slices AS width
FROM (
  SELECT profile, greatest(start_time, $start_time) AS origin, least(end_time, $end_time) AS until
  FROM runs
  WHERE start_time IS NOT NULL AND _refuse(CASE WHEN $slices IS NULL OR $slices NOT BETWEEN 1 AND 1000000 THEN 'give from 1 to 1000000 slices' END)
)
WHERE origin < until;
