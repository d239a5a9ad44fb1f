-- frames without those of a runtime. A stack that has no other keeps one frame, named [runtime].
--
--   *: As in frames.
CREATE VIEW own_frames AS
SELECT * REPLACE (
  CASE WHEN is_runtime THEN '[runtime]' ELSE name END AS name,
  CASE WHEN is_runtime THEN '[runtime]' ELSE symbol END AS symbol,
  CASE WHEN is_runtime THEN '[runtime]' ELSE signature END AS signature,
  CASE WHEN is_runtime THEN '[runtime]' ELSE mangled END AS mangled,
  CASE WHEN is_runtime THEN 0x0 ELSE function_address END AS function_address,
  CASE WHEN is_runtime THEN 'user' ELSE mode END AS mode,
  CASE WHEN NOT is_runtime THEN dso END AS dso,
  CASE WHEN NOT is_runtime THEN dso_path END AS dso_path,
  CASE WHEN NOT is_runtime THEN dso_offset END AS dso_offset,
  CASE WHEN NOT is_runtime THEN symbol_offset END AS symbol_offset,
  CASE WHEN NOT is_runtime THEN srcfile END AS srcfile,
  CASE WHEN NOT is_runtime THEN srcline END AS srcline,
  CASE WHEN NOT is_runtime THEN full_srcline END AS full_srcline,
  CASE WHEN NOT is_runtime THEN srcfile END AS innermost_srcfile,
  CASE WHEN NOT is_runtime THEN srcline END AS innermost_srcline,
  CASE WHEN NOT is_runtime THEN full_srcline END AS innermost_full_srcline
)
FROM frames WHERE NOT is_runtime OR is_own_leaf;
