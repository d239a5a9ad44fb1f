-- As _sampled_functions, of every compiled function in a stack, with the samples of its callees.
CREATE FUNCTION _calling_functions() RETURNS TABLE AS
SELECT f.symbol, f.signature, f.dso, f.dso_path, f.symbol_start, count(*) AS samples,
       100 * ratio(sum(period), (SELECT sum(period) FROM samples)) AS percent
FROM samples s JOIN frames f ON f.stack_id = s.stack_id WHERE is_first_copy AND NOT inlined
GROUP BY 1, 2, 3, 4, 5 ORDER BY percent DESC, f.signature, f.dso_path, f.symbol_start;
