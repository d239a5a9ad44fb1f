-- The branches that were mispredicted most.
--
--   $top = 20: How many rows for each profile.
--   percent: The share of all recorded mispredictions.
--   misses: How often it was recorded as mispredicted.
--   taken: How often it was recorded.
--   from_ip: The branch instruction's address.
--   from_symbol: Its function.
--   from_srcline: Its source line.
--   from_dso: Its object.
--   profile: The profile's name.
-- If empty: no mispredicted branch was recorded. Record with -b, on a CPU that keeps its last branches.
WITH counts AS (
  SELECT profile, from_ip, from_symbol, from_srcline, from_dso,
         count(*) FILTER (WHERE mispredicted) AS misses, count(*) AS taken
  FROM branches
  GROUP BY 1, 2, 3, 4, 5
)
SELECT 100 * ratio(misses, sum(misses) OVER (PARTITION BY profile)) AS percent,
       misses, taken, from_ip, from_symbol, from_srcline, from_dso, profile
FROM counts
WHERE misses > 0
QUALIFY row_number() OVER (PARTITION BY profile ORDER BY misses DESC, from_ip) <= $top
ORDER BY profile, misses DESC, from_ip;
