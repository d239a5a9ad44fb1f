-- For each profile or pool and each event_name: its unit, and what its sums are divided by. Snapshots are averaged.
CREATE FUNCTION _event_scales(pooled BOOLEAN) RETURNS TABLE AS
SELECT pooled_profile(profile, $pooled) AS profile, event_name, max(unit) AS unit, bool_or(is_default) AS is_default,
       CAST(greatest(sum(CAST(role = 'snapshot' AS BIGINT)), 1) AS DOUBLE) AS snapshots
FROM events GROUP BY 1, 2;
