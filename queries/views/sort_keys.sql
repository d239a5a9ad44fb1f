-- Each sample under each of perf's sort keys. perfql report, diff and flamegraph and the function report() take their
-- keys from here, so a line that you add is a key of them all. docs/report.md has the rules.
--
--   profile, seq, event, period, latency: As in samples.
--   pid: The thread's id and last name, as 7:worker.
--   tgid: The process's id and last name.
--   comm: The thread's name at the time.
--   comm_nodigit: That name, with <N> for each number.
--   dso: The object.
--   symbol: The function's signature, or else the address.
--   parent: The innermost frame that matches --parent, which is '^sys_|^do_page_fault' here.
--   cpu, socket: Where it ran.
--   srcline: The file and line, or else the function or object with an offset.
--   srcfile: The source file.
--   local_weight, weight: The sample's weight. Here and below, a report multiplies the key that lacks local_ by the
--     row's samples.
--   transaction: Why a memory transaction aborted.
--   trace: A tracepoint's fields, as its format prints them.
--   symbol_size, dso_size: In bytes.
--   cgroup: The cgroup's path.
--   cgroup_id: The cgroup namespace's device and inode.
--   ipc_null, simd: NULL. They need hardware traces, which are not decoded.
--   time: The start of the sample's slice of --time-quantum, which is 100 ms here, in seconds.
--   code_page_size, data_page_size: In bytes.
--   local_ins_lat, ins_lat: The instruction's latency.
--   local_p_stage_cyc, p_stage_cyc: The cycles in a stage of the pipeline.
--   addr: The instruction's address.
--   local_retire_lat, retire_lat: The retire latency.
--   symoff, symbol_iaddr: The function and the offset in it.
--   parallelism: How many threads were running.
--   symbol_daddr: The data's symbol and offset, or else its address.
--   dso_daddr: The object that holds the data.
--   locked, tlb, mem, snoop, blocked: What data_src says of the access.
--   dcacheline: The data's cache line, by its symbol or address.
--   phys_daddr: The data's physical address.
--   tid: The thread's id alone.
CREATE VIEW sort_keys AS
WITH settings AS (
  -- A report's flags replace these.
  SELECT *, 100000000 AS time_quantum, 6 AS time_digits, '^sys_|^do_page_fault' AS parent_pattern,
         false AS parent_is_outermost
  FROM samples
), parts AS (
  SELECT *,
         coalesce(time, 0) / time_quantum * time_quantum AS time_slice,
         coalesce(dso_offset, ip) AS code_offset,
         cacheline(coalesce(data_dso_offset, addr)) AS line_offset,
         -- Processes share a line of a file or of shared memory, but not one of their private memory.
         CASE WHEN mode <> 'kernel' AND NOT data_shared AND data_dso_offset = addr THEN pid END AS line_owner
  FROM settings
)
SELECT profile, seq, event, period, latency,
  -- The keys are in perf's order, which decides what an abbreviation means.
  grouped_by(concat(coalesce(tid, -1), ':', coalesce(last_comm, concat(':', coalesce(tid, -1)))), tid, last_comm) AS pid,
  grouped_by(concat(coalesce(pid, -1), ':', coalesce(last_process, concat(':', coalesce(pid, -1)))), pid, last_process) AS tgid,
  command AS comm,
  regexp_replace(command, '[0-9]+', '<N>', 'g') AS comm_nodigit,
  dso,
  -- One row for each compiled copy of a function, or for each address without a name. An inlined caller has no address.
  grouped_by(CASE WHEN symbol_address IS NULL THEN coalesce(signature || ' (inlined)', '') ELSE coalesce(signature, hex_address(symbol_address)) END,
             signature, symbol_address, CASE WHEN signature IS NOT NULL THEN dso END, mode) AS symbol,
  CASE WHEN parent_is_outermost THEN outermost_match(call_stack, parent_pattern) ELSE innermost_match(call_stack, parent_pattern) END AS parent,
  cpu,
  socket,
  coalesce(srcline, signature || '+' || CAST(symbol_offset AS TEXT), dso || '[' || to_hex(dso_offset) || ']') AS srcline,
  srcfile,
  coalesce(weight, 0) AS local_weight,
  coalesce(weight, 0) AS weight,
  grouped_by(transaction_flags(coalesce(transaction, 0x0)), coalesce(transaction, 0x0)) AS transaction,
  trace,
  symbol_size,
  dso_size,
  coalesce(cgroup, CASE WHEN cgroup_id IS NOT NULL THEN 'unknown' END) AS cgroup,
  cgroup_namespace AS cgroup_id,
  CAST(NULL AS TEXT) AS ipc_null,
  grouped_by(concat(time_slice / 1000000000, '.', left(lpad(CAST(time_slice % 1000000000 AS TEXT), 9, '0'), time_digits)), time_slice) AS time,
  code_page_size,
  coalesce(weight2, 0) AS local_ins_lat,
  coalesce(weight2, 0) AS ins_lat,
  coalesce(weight3, 0) AS local_p_stage_cyc,
  coalesce(weight3, 0) AS p_stage_cyc,
  grouped_by('0x' || to_hex(ip), ip) AS addr,
  coalesce(weight3, 0) AS local_retire_lat,
  coalesce(weight3, 0) AS retire_lat,
  CAST(NULL AS TEXT) AS simd,
  grouped_by(coalesce(signature || coalesce('+0x' || to_hex(symbol_offset), ''), hex_address(code_offset), ''),
             signature, symbol_offset, dso, code_offset, mode) AS symoff,
  parallelism,
  grouped_by(coalesce(data_symbol || '+0x' || to_hex(data_symbol_offset), hex_address(addr), ''),
             addr, data_symbol, data_symbol_offset, mode) AS symbol_daddr,
  grouped_by(coalesce(signature || '+0x' || to_hex(symbol_offset), hex_address(ip), ''),
             ip, signature, symbol_offset, mode) AS symbol_iaddr,
  data_dso AS dso_daddr,
  CASE mem_locked(data_src) WHEN true THEN 'Yes' WHEN false THEN 'No' END AS locked,
  mem_tlb(data_src) AS tlb,
  mem_level(data_src) || CASE mem_hit(data_src) WHEN true THEN ' hit' WHEN false THEN ' miss' ELSE '' END AS mem,
  mem_snoop(data_src) AS snoop,
  grouped_by(coalesce(data_symbol, hex_address(line_offset), ''), mode, data_dso, line_owner, line_offset) AS dcacheline,
  grouped_by(hex_address(coalesce(phys_addr, 0x0)), phys_addr, mode) AS phys_daddr,
  data_page_size,
  mem_blocked(data_src) AS blocked,
  tid
FROM parts;
