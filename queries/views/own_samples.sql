-- samples, each in the innermost function on its stack that is the program's own, or else in [runtime].
--
--   *: As in samples. The function, its object and its line are those of own_frames.
CREATE VIEW own_samples AS
SELECT s.* REPLACE (
  f.symbol AS symbol, f.signature AS signature, f.mangled AS mangled, f.function_address AS symbol_address, f.mode AS mode,
  f.symbol_start AS symbol_start, f.symbol_offset AS symbol_offset, f.symbol_size AS symbol_size, f.ip AS ip,
  f.dso AS dso, f.dso_path AS dso_path, f.dso_offset AS dso_offset, f.dso_size AS dso_size,
  f.srcfile AS srcfile, f.srcline AS srcline, f.srcline AS own_srcline, f.full_srcline AS full_srcline
)
FROM (SELECT * FROM own_frames WHERE is_own_leaf) f RIGHT JOIN samples s ON s.stack_id = f.stack_id;
