-- The times of a profile's first and last sample, from the table profiles or runs.
CREATE FUNCTION _sample_span(profile TEXT, source TEXT) RETURNS TABLE AS
SELECT first_sample_time, last_sample_time FROM query_table($source) WHERE profile = $profile;
