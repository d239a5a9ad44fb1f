-- The rows of perfql script, in order. A column that is not asked for is NULL, and costs nothing.
CREATE FUNCTION _script_samples(code BOOLEAN, lines BOOLEAN, traces BOOLEAN, chains BOOLEAN DEFAULT false, inlined BOOLEAN DEFAULT true) RETURNS TABLE AS
SELECT CASE WHEN $code THEN ip END AS ip, CASE WHEN $code THEN signature END AS signature,
       CASE WHEN $code THEN symbol_offset END AS symbol_offset, CASE WHEN $code THEN dso END AS dso,
       CASE WHEN $code THEN dso_path END AS dso_path, CASE WHEN $code THEN dso_offset END AS dso_offset,
       CASE WHEN $code AND $lines THEN srcline END AS srcline,
       CASE WHEN $chains THEN stack_id END AS stack_id,
       CASE WHEN $chains AND $inlined THEN stack WHEN $chains THEN call_stack END AS stack,
       command, pid, tid, cpu, time, period, event, CASE WHEN $traces THEN trace END AS trace
FROM samples ORDER BY time, seq;
