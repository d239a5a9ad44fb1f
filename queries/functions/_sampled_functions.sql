-- The compiled functions that have samples of their own, hottest first.
CREATE FUNCTION _sampled_functions() RETURNS TABLE AS
SELECT symbol, signature, dso, dso_path, symbol_start, count(*) AS samples,
       100 * ratio(sum(period), sum(sum(period)) OVER ()) AS percent
FROM samples GROUP BY 1, 2, 3, 4, 5 ORDER BY percent DESC, signature, dso_path, symbol_start;
