-- The functions that ran alone between two times. They share the serial time, but none gets more than its samples stand for.
CREATE FUNCTION _serial_functions(serial DOUBLE, first BIGINT, last BIGINT) RETURNS TABLE AS
SELECT name, least(sum(nanoseconds), $serial * ratio(count(*), sum(count(*)) OVER ())) AS time
FROM _serial_samples WHERE time BETWEEN $first AND $last GROUP BY 1 ORDER BY 2 DESC, 1;
