-- How many samples lie in each stretch of 2 to the power bits nanoseconds, in order.
CREATE FUNCTION _sample_counts(bits BIGINT) RETURNS TABLE AS
SELECT time >> $bits AS bucket, count(*) AS samples FROM samples GROUP BY 1 ORDER BY 1 NULLS LAST;
