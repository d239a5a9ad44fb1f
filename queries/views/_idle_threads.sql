-- The threads that hardly ran: less than 1% as long as the one that ran most. Their waits are long and hold nobody up.
CREATE VIEW _idle_threads AS
SELECT profile, utid FROM thread_times QUALIFY 100 * on_cpu < max(on_cpu) OVER (PARTITION BY profile);
