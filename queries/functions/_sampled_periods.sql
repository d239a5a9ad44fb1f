-- The period of the samples in each of so many slices of a time.
CREATE FUNCTION _sampled_periods(first BIGINT, length DOUBLE, slices BIGINT) RETURNS TABLE AS
SELECT CAST(floor((time - $first) * ($slices / $length)) AS BIGINT) AS slice, sum(period) AS period FROM samples GROUP BY 1;
