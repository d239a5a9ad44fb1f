-- The rows of code_times, with the least and the most that each would save if it were so many times as fast.
--
-- At least, the time shrinks in which every active thread was in it. At most, that in which any was; but the work
-- that remains must still fit on the CPUs.
--
-- Gains are ranked by promise: the middle of the range, or for a wait its lower quarter, since a shorter wait frees no
-- CPU for the work that goes on beside it. Work counts half if the critical path never enters its threads, and is not in doubt.
CREATE FUNCTION _gain_ranges(scope TEXT, factor DOUBLE, time TEXT) RETURNS TABLE AS
SELECT *, least(all_active * saved, at_most) AS at_least,
       (at_most - (at_most - least(all_active * saved, at_most)) * CASE WHEN 2 * waiting > active THEN 0.75 ELSE 0.5 END)
         * CASE WHEN beside_path > 0.95 * on_cpu AND 2 * waiting <= active AND doubt IS NULL THEN 0.5 ELSE 1 END AS promise
FROM (
  SELECT *, greatest(0, least(any_active * saved, length - ratio(needed_work - on_cpu * saved, cpus))) AS at_most
  FROM (
    SELECT *, 1 - 1 / $factor AS saved, coalesce(symbol, 'unnamed code in ' || dso) AS name
    FROM code_times WHERE scope = $scope AND of_time = coalesce($time, '')
  )
  WHERE _refuse(CASE WHEN ($factor >= 1) IS NOT TRUE THEN 'factor is how many times as fast, from 1 up' END)
);
