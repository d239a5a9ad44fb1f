-- The period on each line of some functions, with the lines around those. A line that calls counts its callees in total.
CREATE FUNCTION _function_lines(
  names ANY, event TEXT, comms ANY DEFAULT NULL, pid ANY DEFAULT NULL, tid ANY DEFAULT NULL, time TEXT DEFAULT NULL
) RETURNS TABLE AS
WITH stacked AS (
  SELECT stack_id, sum(period) AS period
  FROM filtered_samples(comms => $comms, pid => $pid, tid => $tid, time => $time, percentage => 'relative')
  WHERE event_name = $event GROUP BY 1
), hits AS (
  SELECT name, full_srcline, line, sum(CASE WHEN depth = 0 THEN period ELSE 0 END) AS self, sum(period) AS total
  FROM stacked JOIN frames USING (stack_id)
  WHERE array_has($names, name) AND line > 0 AND (is_first OR depth = 0)
  GROUP BY 1, 2, 3
), around AS (
  SELECT name, regexp_replace(full_srcline, ':[0-9]+$', '') AS path, line AS hit, unnest(generate_series(line - 4, line + 4)) AS line, self, total
  FROM hits
), sums AS (
  SELECT name, path, line, sum(CASE WHEN line = hit THEN self ELSE 0 END) AS self, sum(CASE WHEN line = hit THEN total ELSE 0 END) AS total
  FROM around GROUP BY 1, 2, 3
)
SELECT name, path, s.line, self, total, left(min(text), 500) AS text
FROM sums s LEFT JOIN source_lines l ON srcpath = path AND l.line = s.line
WHERE total > 0 OR text IS NOT NULL
GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3;
