-- Whether 99% of the samples were taken while one thread ran.
CREATE FUNCTION _serial_share() RETURNS TABLE AS
SELECT 100 * count(*) FILTER (WHERE parallelism = 1) >= 99 * count(*) AS is_serial FROM samples;
