-- The columns that a table of requests has.
CREATE VIEW _no_requests AS
SELECT 0 AS tid, 0 AS start, 0 AS "end" WHERE false;
