-- Each distinct stack's samples added up, beside the totals of its event.
CREATE VIEW _stack_totals AS
WITH totals AS (
  SELECT profile, event, sum(period) AS total_period, sum(latency) AS total_wall FROM samples GROUP BY profile, event
), stack_totals AS (
  SELECT profile, event, stack_id, sum(period) AS period, sum(latency) AS wall FROM samples GROUP BY profile, event, stack_id
)
SELECT s.*, total_period, total_wall
FROM totals t JOIN stack_totals s ON s.profile = t.profile AND s.event = t.event;
