-- The times of each profile's first and last sample: the header's, as in perf, or else the records'.
CREATE VIEW _sample_times AS
SELECT p.profile,
       coalesce(p.first_sample_time, r.first_sample_time) AS first_time,
       coalesce(p.last_sample_time, r.last_sample_time) AS last_time
FROM profiles p JOIN runs r ON r.profile = p.profile;
