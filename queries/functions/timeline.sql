-- Each profile's run, cut into slices of equal length: what `perfql timeline` draws.
--
--   profile: The profile's name.
--   slice: Counts the slices from 0.
--   elapsed: Nanoseconds from the start of the first slice to the start of this one.
--   duration: Its length in nanoseconds. The last may be shorter.
--   running: How many threads were on a CPU, on average.
--   serial: Nanoseconds in which exactly one was.
--   symbol: The function with the most samples in those, or else its object.
CREATE FUNCTION timeline(slices BIGINT DEFAULT 100) RETURNS TABLE AS
WITH steps AS (
  SELECT profile, time, time + duration AS end_time, running FROM parallelism WHERE duration > 0
), scales AS (
  SELECT profile, min(time) AS origin, (max(end_time) - min(time) + $slices - 1) / $slices AS width
  FROM steps
  GROUP BY 1
  HAVING _refuse(CASE WHEN $slices IS NULL OR $slices NOT BETWEEN 1 AND 1000000 THEN 'give from 1 to 1000000 slices' END)
), pieces AS (
  SELECT profile, running, width, time - origin AS starts, end_time - origin AS ends,
         unnest(generate_series((time - origin) / width, (end_time - 1 - origin) / width)) AS slice
  FROM scales JOIN steps USING (profile)
), levels AS (
  SELECT profile, slice, slice * width AS elapsed, sum(overlap) AS duration,
         ratio(sum(running * overlap), sum(overlap)) AS running,
         sum(CASE WHEN running = 1 THEN overlap ELSE 0 END) AS serial
  FROM (SELECT *, least(ends, (slice + 1) * width) - greatest(starts, slice * width) AS overlap FROM pieces)
  GROUP BY 1, 2, 3
), counts AS (
  SELECT profile, (time - origin) / width AS slice, coalesce(symbol, dso) AS symbol, count(*) AS samples
  FROM scales JOIN samples USING (profile)
  WHERE parallelism = 1 AND latency > 0
  GROUP BY 1, 2, 3
), leaders AS (
  SELECT profile, slice, first_value(symbol ORDER BY samples DESC, symbol) AS symbol FROM counts GROUP BY 1, 2
)
SELECT profile, slice, elapsed, duration, running, serial, symbol
FROM levels LEFT JOIN leaders USING (profile, slice);
