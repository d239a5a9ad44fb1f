-- Each profile's run, or the part of it between two times, cut into slices of equal length: what `perfql timeline` draws.
--
--   profile: The profile's name.
--   slice: Counts the slices from 0.
--   elapsed: Nanoseconds from the start of the first slice to the start of this one.
--   duration: Its length in nanoseconds. The last may be shorter.
--   running: How many threads were on a CPU, on average.
--   serial: Nanoseconds in which exactly one was, and no other was waiting for a CPU.
--   symbol: The function or object with the most samples in those. NULL if samples cover less than half of them.
--   runnable: How many threads were on a CPU or waiting for one, on average.
CREATE FUNCTION timeline(slices BIGINT DEFAULT 100, start_time BIGINT DEFAULT NULL, end_time BIGINT DEFAULT NULL)
RETURNS TABLE AS
WITH steps AS (
  SELECT profile, running, coalesce(runnable, running) AS runnable, width,
         greatest(time, origin) - origin AS starts, least(time + duration, until) - origin AS ends
  FROM _slice_scales($slices, $start_time, $end_time) JOIN parallelism USING (profile)
), pieces AS (
  SELECT *, unnest(generate_series(starts / width, (ends - 1) / width)) AS slice FROM steps WHERE starts < ends
), levels AS (
  SELECT profile, slice, slice * width AS elapsed, sum(overlap) AS duration,
         ratio(sum(running * overlap), sum(overlap)) AS running,
         ratio(sum(runnable * overlap), sum(overlap)) AS runnable,
         sum(CASE WHEN running = 1 AND runnable = 1 THEN overlap ELSE 0 END) AS serial
  FROM (SELECT *, least(ends, (slice + 1) * width) - greatest(starts, slice * width) AS overlap FROM pieces)
  GROUP BY 1, 2, 3
), counts AS (
  SELECT profile, (time - origin) / width AS slice, name, count(*) AS samples, sum(nanoseconds) AS covered
  FROM _slice_scales($slices, $start_time, $end_time) JOIN _serial_samples USING (profile)
  WHERE time BETWEEN origin AND until
  GROUP BY 1, 2, 3
), leaders AS (
  SELECT profile, slice, first_value(name ORDER BY samples DESC, name) AS name, sum(covered) AS covered FROM counts GROUP BY 1, 2
)
SELECT profile, slice, elapsed, duration, running, serial,
       CASE WHEN covered IS NULL OR 2 * covered >= serial THEN name END AS symbol, runnable
FROM levels LEFT JOIN leaders USING (profile, slice);
