-- The steps in which at most one thread ran or could have. A phase is named by how many other steps came before it.
CREATE VIEW _serial_steps AS
SELECT profile, phase, step_id, time, duration, running
FROM (
  SELECT *, rows_before(threads > 1) OVER (PARTITION BY profile ORDER BY step_id) AS phase
  FROM (SELECT *, coalesce(runnable, level) AS threads FROM parallelism)
)
WHERE threads <= 1;
