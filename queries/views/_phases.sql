-- The serial phases, without their code. The steps of one are numbered from first_step to last_step.
CREATE VIEW _phases AS
SELECT profile, phase AS phase_id, min(time) AS time, sum(duration) AS duration,
       sum(CASE WHEN running > 0 THEN duration ELSE 0 END) AS busy, min(step_id) AS first_step, max(step_id) AS last_step
FROM _serial_steps
GROUP BY profile, phase
HAVING sum(duration) > 0;
