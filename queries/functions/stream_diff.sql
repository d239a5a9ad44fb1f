-- The streams of two profiles, matched one to one and then ranked. Either side may name several runs, as in
-- in_profiles(), which are pooled. top keeps so many in each section; the other options are find_streams'.
--
--   event: The event_name that the two sides share.
--   section: matched, old_only or new_only.
--   stream: Its places, newest first, as in the new profile if it is there.
--   old_hits, new_hits: Percent of that side's period. NULL where the side lacks the stream.
--   old_cycles, new_cycles: The mean cycles of one pass. NULL for call stacks.
--   rank: 1 is the section's stream with the highest hits on either side.
--   kind: branches or stacks.
--   stream_key: Identifies the stream.
--   old_stream: Its places in the old profile, whose lines may differ unless key is 'line'.
--   old_samples, new_samples: How many samples took this path.
--   old_trips, new_trips: How often its busiest loop repeats, on average.
--   with_lines: Percent of the places in all the event's samples that have a source line.
CREATE FUNCTION stream_diff(
  old TEXT, new TEXT, top BIGINT DEFAULT NULL, depth BIGINT DEFAULT 8, key TEXT DEFAULT 'line', kind TEXT DEFAULT 'auto'
) RETURNS TABLE AS
WITH _sides AS (
  SELECT event_name, kind, is_new, is_shown, stream_key, min(lines) AS lines, sum(samples) AS samples,
         100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY event_name, is_new)) AS hits,
         ratio(sum(cycles), sum(timed_samples)) AS cycles, ratio(sum(trips), sum(samples)) AS trips,
         100 * ratio(sum(sum(items_with_lines)) OVER (PARTITION BY event_name),
                     sum(sum(items)) OVER (PARTITION BY event_name)) AS with_lines
  FROM (SELECT profile, event, event_name, is_new, stream_kind AS kind FROM _compared_events($old, $new, $kind))
  JOIN _stream_totals($old, $new, $depth, $key, (SELECT first_value([old_name, new_name]) FROM _renamed_objects($old, $new) WHERE is_program))
    USING (profile, event, kind)
  -- A test of stream_key would be pushed down to the scan, and work each stream out twice.
  WHERE lines IS NOT NULL
  GROUP BY 1, 2, 3, 4, 5
), _pairs AS (
  SELECT event_name AS event, kind, stream_key, min(with_lines) AS with_lines, max(hits) AS top_hits,
         CASE WHEN count(*) = 2 THEN 'matched' WHEN bool_or(is_new) THEN 'new_only' ELSE 'old_only' END AS section,
         min(lines) FILTER (WHERE NOT is_new) AS old_lines, min(lines) FILTER (WHERE is_new) AS new_lines,
         min(hits) FILTER (WHERE NOT is_new) AS old_hits, min(hits) FILTER (WHERE is_new) AS new_hits,
         min(cycles) FILTER (WHERE NOT is_new) AS old_cycles, min(cycles) FILTER (WHERE is_new) AS new_cycles,
         min(samples) FILTER (WHERE NOT is_new) AS old_samples, min(samples) FILTER (WHERE is_new) AS new_samples,
         min(trips) FILTER (WHERE NOT is_new) AS old_trips, min(trips) FILTER (WHERE is_new) AS new_trips
  FROM _sides WHERE is_shown
  GROUP BY 1, 2, 3
), _ranked AS (
  SELECT *, CAST(row_number() OVER (
    PARTITION BY event, section ORDER BY top_hits DESC, least(old_lines, new_lines), stream_key
  ) AS BIGINT) AS rank
  FROM _pairs
)
SELECT event, section, string_to_array(coalesce(new_lines, old_lines), chr(10)) AS stream,
       old_hits, new_hits, old_cycles, new_cycles, rank, kind, stream_key,
       string_to_array(old_lines, chr(10)) AS old_stream, old_samples, new_samples, old_trips, new_trips, with_lines
FROM _ranked
WHERE ($top IS NULL OR rank <= $top) AND (SELECT is_comparable FROM _comparable($old, $new, $kind));
