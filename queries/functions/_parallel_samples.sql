-- How many samples were taken while several threads ran. It stops counting at enough.
CREATE FUNCTION _parallel_samples(enough BIGINT) RETURNS TABLE AS
SELECT count(*) AS samples FROM (SELECT 1 FROM samples WHERE parallelism > 1 LIMIT $enough);
