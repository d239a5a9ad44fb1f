-- wall_time for a part of each run: seconds such as '12.5,13', or percentages such as '10%-20%'.
--
--   *: As in wall_time.
CREATE FUNCTION wall_time_during(time TEXT) RETURNS TABLE AS
SELECT * FROM _wall_time($time, 'thread');
