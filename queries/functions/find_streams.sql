-- The streams view, with options. depth is the number of branches or frames to keep, or 0 for all. key is
-- 'line', 'relative' (to the function's start) or 'function'. kind is 'branches', 'stacks', or 'auto' for
-- branches where there are some. top keeps so many streams of each event.
--
--   profile, event: As in samples.
--   stream: Its places as 'symbol file:line', newest first. A branch gives its target and then its source.
--   stream_key: Equal for streams that match, in any profile.
--   samples, period: Of the samples that took this path.
--   hits: Percent of the period of the event's samples that have a stream.
--   cycles: The mean cycles of one pass. NULL for call stacks, and where the hardware counts none.
--   rank: 1 is the event's hottest stream.
--   kind: branches or stacks.
--   trips: How often its busiest loop or recursion repeats, on average. 1 without any.
--   with_lines: Percent of its places that have a source line.
CREATE FUNCTION find_streams(
  profiles TEXT DEFAULT '*', top BIGINT DEFAULT NULL, depth BIGINT DEFAULT 8, key TEXT DEFAULT 'line', kind TEXT DEFAULT 'auto'
) RETURNS TABLE AS
WITH _kinds AS (
  SELECT profile, event,
         CASE WHEN $kind IN ('auto', 'branches') AND has_branches THEN 'branches'
              WHEN $kind IN ('auto', 'stacks') AND has_stacks THEN 'stacks'
         END AS kind
  FROM events WHERE in_profiles(profile, $profiles)
), _hits AS (
  SELECT *, 100 * ratio(period, sum(period) OVER (PARTITION BY profile, event)) AS hits
  FROM _kinds JOIN _stream_totals($profiles, $profiles, $depth, $key, NULL) USING (profile, event, kind)
  -- A test of stream_key would be pushed down to the scan, and work each stream out twice.
  WHERE lines IS NOT NULL
), _ranked AS (
  SELECT *, CAST(row_number() OVER (PARTITION BY profile, event ORDER BY period DESC, lines, stream_key) AS BIGINT) AS rank
  FROM _hits WHERE is_shown
)
SELECT profile, event, string_to_array(lines, chr(10)) AS stream, stream_key, samples, period, hits,
       ratio(cycles, timed_samples) AS cycles, rank, kind,
       ratio(trips, samples) AS trips, 100 * ratio(items_with_lines, items) AS with_lines
FROM _ranked
WHERE ($top IS NULL OR rank <= $top) AND (
  SELECT _refuse(CASE
    WHEN count(*) = 0 AND $profiles <> '*' THEN
      concat('no open profile is named ''', $profiles, '''; list them with: SELECT profile FROM profiles')
    WHEN $kind NOT IN ('auto', 'branches', 'stacks') THEN
      concat('there are no streams of kind ''', $kind, '''; use ''auto'', ''branches'' or ''stacks''')
    WHEN count(*) > 0 AND count(kind) = 0 THEN
      concat(min(profile), CASE $kind
        WHEN 'branches' THEN ' has no branch stacks; record it with perfql record -b'
        WHEN 'stacks' THEN ' has no call stacks; record it with perfql record -g'
        ELSE ' has neither branch stacks nor call stacks; record it with perfql record -g or -b'
      END)
  END) FROM _kinds
);
