-- Each run's rows by the keys in sort, with their shares and the variance that sampling gives them.
--
-- Samples arrive at random, so a row's total has the variance squares: the sum of its samples' squared weights.
-- Its share p of the run's total then has ((1 - p)^2 * squares + p^2 * the other rows' squares) / total^2.
CREATE FUNCTION _run_shares(old TEXT, new TEXT, sort TEXT[], renamed TEXT[]) RETURNS TABLE AS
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
         count(*) AS samples,
         CAST(sum(period) AS DOUBLE) AS period, sum(CAST(period AS DOUBLE) * period) AS period_squares,
         sum(latency) AS wall, sum(latency * latency) AS wall_squares
  FROM compared_samples WHERE in_profiles(profile, $old) OR in_profiles(profile, $new)
  GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17
), _run_totals AS (
  SELECT *, sum(period) OVER run AS run_period, sum(period_squares) OVER run AS run_period_squares,
         sum(wall) OVER run AS run_wall, sum(wall_squares) OVER run AS run_wall_squares
  FROM _totals
  WINDOW run AS (PARTITION BY profile, event_name)
)
SELECT profile, event_name, samples, period, period_squares, wall, wall_squares,
       struct(comm AS comm, process AS process, pid AS pid, tid AS tid, cpu AS cpu, mode AS mode, cgroup AS cgroup,
              parallelism AS parallelism, CASE WHEN dso = ($renamed)[1] THEN ($renamed)[2] ELSE dso END AS dso,
              symbol AS symbol, signature AS signature, srcfile AS srcfile, srcline AS srcline, label AS label) AS keys,
       100 * ratio(period, run_period) AS overhead,
       1e4 * ratio(pow(run_period - period, 2) * period_squares + pow(period, 2) * (run_period_squares - period_squares),
                   pow(run_period, 4)) AS overhead_variance,
       100 * ratio(wall, run_wall) AS latency,
       1e4 * ratio(pow(run_wall - wall, 2) * wall_squares + pow(wall, 2) * (run_wall_squares - wall_squares),
                   pow(run_wall, 4)) AS latency_variance
FROM _run_totals
WHERE is_shown;
