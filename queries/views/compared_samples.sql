-- The samples that profile_diff, find_streams and stream_diff read. To filter a comparison, put a WITH clause
-- of this name before the call.
--
--   profile, event, event_name, sample_count, period, latency, parallelism, stack_id, branch_stack_id: As in samples.
--   comm, process, pid, tid, cpu, mode, cgroup, dso, symbol, signature, srcfile, srcline: As in samples.
--   label: NULL. Give it any text, to compare by a key of your own.
--   is_shown: True. Where it is not, a sample counts in the totals but in no row.
CREATE VIEW compared_samples AS
SELECT profile, event, event_name, sample_count, period, latency, parallelism, stack_id, branch_stack_id,
       comm, process, pid, tid, cpu, mode, cgroup, dso, symbol, signature, srcfile, srcline,
       CAST(NULL AS TEXT) AS label, true AS is_shown
FROM samples;
