-- The lane of each thread in a timeline: its own, or its process's.
CREATE FUNCTION _lane_owners(lanes TEXT) RETURNS TABLE AS
SELECT t.profile, utid, t.upid, tid, t.start_time AS born, t.end_time AS died,
       CASE WHEN $lanes = 'thread' THEN utid ELSE t.upid END AS lane,
       CASE WHEN $lanes = 'thread' THEN tid ELSE t.pid END AS id,
       CASE WHEN $lanes = 'thread' THEN t.comm ELSE coalesce(safe_cmdline, p.comm) END AS name,
       CASE WHEN $lanes = 'thread' THEN t.comm ELSE concat_ws(' ', p.comm, command_file(safe_cmdline)) END AS short_name
FROM processes p JOIN threads t ON t.profile = p.profile AND t.upid = p.upid
WHERE _refuse(CASE WHEN $lanes NOT IN ('process', 'thread') THEN 'lanes are process or thread, not ' || $lanes END);
