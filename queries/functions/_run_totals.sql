-- Each run's rows by the keys in sort, with names that hold across runs and builds. Samples arrive at random, so the sum
-- of their squared weights is the variance of a row's total. It is NULL if their number is unknown.
CREATE FUNCTION _run_totals(old TEXT, new TEXT, sort TEXT[]) RETURNS TABLE AS
WITH _totals AS (
  SELECT profile, event_name, is_shown,
         CASE WHEN array_has($sort, 'comm') THEN comm END AS comm,
         CASE WHEN array_has($sort, 'process') THEN process END AS process,
         CASE WHEN array_has($sort, 'pid') THEN pid END AS pid,
         CASE WHEN array_has($sort, 'tid') THEN tid END AS tid,
         CASE WHEN array_has($sort, 'cpu') THEN cpu END AS cpu,
         CASE WHEN array_has($sort, 'mode') THEN mode END AS mode,
         CASE WHEN array_has($sort, 'cgroup') THEN cgroup END AS cgroup,
         CASE WHEN array_has($sort, 'parallelism') THEN parallelism END AS parallelism,
         CASE WHEN array_has($sort, 'dso') THEN dso END AS dso,
         CASE WHEN array_has($sort, 'symbol') THEN symbol END AS symbol,
         CASE WHEN array_has($sort, 'symbol') THEN signature END AS signature,
         CASE WHEN array_has($sort, 'srcfile') THEN srcfile END AS srcfile,
         CASE WHEN array_has($sort, 'srcline') THEN srcline END AS srcline,
         CASE WHEN array_has($sort, 'label') THEN label END AS label,
         sample_count, count(*) * sample_count AS samples,
         CAST(sum(period) AS DOUBLE) AS period, sum(CAST(period AS DOUBLE) * period) AS period_squares,
         sum(latency) AS wall, sum(latency * latency) AS wall_squares
  FROM compared_samples WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
  GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
)
SELECT profile, event_name, is_shown,
       struct(comm AS comm, process AS process, pid AS pid, tid AS tid, cpu AS cpu, mode AS mode, cgroup AS cgroup,
              parallelism AS parallelism, coalesce(new_name, stable_name(dso)) AS dso, stable_name(symbol) AS symbol,
              stable_name(signature) AS signature, srcfile AS srcfile, srcline AS srcline, label AS label) AS keys,
       sum(samples) AS samples, sum(period) AS period, sum(period_squares / sample_count) AS period_squares,
       sum(wall) AS wall, sum(wall_squares) AS wall_squares
FROM _renamed_objects($old, $new) RIGHT JOIN _totals ON old_name = stable_name(dso)
GROUP BY 1, 2, 3, 4;
