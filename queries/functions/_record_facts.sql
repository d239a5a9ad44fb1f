-- What a report's heading says of the records of a profile or, for NULL, of all.
CREATE FUNCTION _record_facts(profile TEXT DEFAULT NULL) RETURNS TABLE AS
SELECT sum(lost) AS lost, max(rule) AS rule, sum(sample_records) AS sample_records FROM runs
WHERE $profile IS NULL OR profile = $profile;
