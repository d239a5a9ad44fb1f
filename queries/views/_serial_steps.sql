-- The steps in which at most one thread ran. A phase is named by how many parallel steps came before it.
CREATE VIEW _serial_steps AS
SELECT profile, phase, step_id, time, duration, running
FROM (SELECT *, running_sum(CASE WHEN level > 1 THEN 1 ELSE 0 END) OVER (PARTITION BY profile ORDER BY step_id) AS phase FROM parallelism)
WHERE level = 1;
