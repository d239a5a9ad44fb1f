-- The source file of each function in a table of instructions. It is that of the first instruction, which inlined code does not displace.
CREATE FUNCTION _function_files(profile TEXT, instructions TEXT) RETURNS TABLE AS
SELECT symbol, dso_path, symbol_start, own_srcpath FROM query_table($instructions)
WHERE profile = $profile AND symbol_offset = 0;
