-- Each branch under the sort keys of perf's branch mode. The keys of sort_keys work there too, and those that name code
-- describe the branch's target.
--
--   profile, seq, event, period, latency: As in branches.
--   dso_from, dso_to: The object at that end.
--   symbol_from, symbol_to: The function's signature, or else the address.
--   mispredict: Y or N.
--   in_tx: T inside a memory transaction, or else a dot.
--   abort: A if it aborted a transaction, or else a dot.
--   cycles: The cycles since the branch before.
--   srcline_from, srcline_to: The file and line, or else the function or object with an offset.
--   addr_from, addr_to: The function and the offset in it.
CREATE VIEW branch_keys AS
WITH parts AS (
  SELECT *,
         coalesce(from_symbol_start, from_dso_offset, from_ip) AS from_address,
         coalesce(to_symbol_start, to_dso_offset, to_ip) AS to_address,
         coalesce(from_dso_offset, from_ip) AS from_offset,
         coalesce(to_dso_offset, to_ip) AS to_offset
  FROM branches
)
SELECT profile, seq, event, period, latency,
  from_dso AS dso_from,
  to_dso AS dso_to,
  grouped_by(coalesce(from_signature, hex_address(from_address), ''), from_signature, from_address, from_mode) AS symbol_from,
  grouped_by(coalesce(to_signature, hex_address(to_address), ''), to_signature, to_address, to_mode) AS symbol_to,
  CASE WHEN mispredicted THEN 'Y' WHEN NOT mispredicted THEN 'N' END AS mispredict,
  CASE WHEN in_transaction THEN 'T' WHEN NOT in_transaction THEN '.' END AS in_tx,
  CASE WHEN aborted THEN 'A' WHEN NOT aborted THEN '.' END AS abort,
  cycles,
  coalesce(from_srcline, from_signature || '+' || CAST(from_symbol_offset AS TEXT), from_dso || '[' || to_hex(from_dso_offset) || ']') AS srcline_from,
  coalesce(to_srcline, to_signature || '+' || CAST(to_symbol_offset AS TEXT), to_dso || '[' || to_hex(to_dso_offset) || ']') AS srcline_to,
  grouped_by(coalesce(from_signature || coalesce('+0x' || to_hex(nullif(from_symbol_offset, 0)), ''), hex_address(from_offset), ''),
             from_signature, from_symbol_offset, from_dso, from_offset, from_mode) AS addr_from,
  grouped_by(coalesce(to_signature || coalesce('+0x' || to_hex(nullif(to_symbol_offset, 0)), ''), hex_address(to_offset), ''),
             to_signature, to_symbol_offset, to_dso, to_offset, to_mode) AS addr_to
FROM parts;
