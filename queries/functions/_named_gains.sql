-- _gain_ranges, in which a process is named with its source file or script.
CREATE FUNCTION _named_gains(scope TEXT, factor DOUBLE, time TEXT) RETURNS TABLE AS
SELECT g.* EXCLUDE (name), concat_ws(' ', name, file) AS name, file, pid
FROM (SELECT profile, upid, pid, command_file(safe_cmdline) AS file FROM processes) p
RIGHT JOIN _gain_ranges($scope, $factor, $time) g ON g.profile = p.profile AND g.upid = p.upid;
