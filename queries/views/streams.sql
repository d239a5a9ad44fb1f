-- The paths that led to the samples: the last 8 branches or, without branch stacks, the innermost 8 frames, with
-- loops collapsed. find_streams has options.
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
CREATE VIEW streams AS
SELECT * FROM find_streams();
