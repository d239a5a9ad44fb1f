-- The threads that ran most.
--
--   $top = 20: How many rows for each profile and event.
--   percent: The share of the event's period.
--   samples: How many samples.
--   comm: The thread's name at the time.
--   pid: Its process.
--   tid: The thread.
--   event_name: Shares are of this event in this profile.
--   profile: The profile's name.
-- If empty: the profile has no samples.
SELECT 100 * ratio(sum(period), sum(sum(period)) OVER (PARTITION BY profile, event_name)) AS percent,
       sum(sample_count) AS samples, comm, pid, tid, event_name, profile
FROM samples
GROUP BY profile, event_name, comm, pid, tid
QUALIFY row_number() OVER (PARTITION BY profile, event_name ORDER BY sum(period) DESC, comm, pid, tid) <= $top
ORDER BY profile, event_name, percent DESC, comm, pid, tid;
