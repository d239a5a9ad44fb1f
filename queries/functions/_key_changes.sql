-- The rows of profile_diff: one for each key's period, and one for its latency if that is wanted.
--
-- A side's share is the sum of the key's amounts over the sum of the runs' totals. Its deviations are those of each
-- run's amount from that share of the run's total.
CREATE FUNCTION _key_changes(old TEXT, new TEXT, sort TEXT, threshold DOUBLE, by TEXT, latency BOOLEAN) RETURNS TABLE AS
WITH _members AS (
  SELECT profile, is_new, event_name, group_key, took_turns AND bool_and(has_command) OVER pair AS is_controlled,
         CAST(nullif(sum(CAST(NOT is_new AS BIGINT)) OVER pair, 0) AS DOUBLE) AS old_runs,
         CAST(nullif(sum(CAST(is_new AS BIGINT)) OVER pair, 0) AS DOUBLE) AS new_runs,
         bool_and(is_new OR has_switches) OVER pair AS old_has_latency, bool_and(NOT is_new OR has_switches) OVER pair AS new_has_latency
  FROM (SELECT DISTINCT profile, event_name, is_new FROM _compared_events($old, $new))
  JOIN _compared_runs($old, $new, $by) USING (profile, is_new)
  WINDOW pair AS (PARTITION BY group_key, event_name)
), _amounts AS (
  SELECT profile, is_new, event_name, group_key, is_controlled, keys, is_shown, samples, is_latency,
         coalesce(amount, 0) AS amount, coalesce(squares, 0) AS squares,
         CASE WHEN old_has_latency OR NOT is_latency THEN old_runs END AS old_runs,
         CASE WHEN new_has_latency OR NOT is_latency THEN new_runs END AS new_runs,
         sum(amount) OVER (PARTITION BY profile, is_new, event_name, is_latency) AS run_total
  FROM _members JOIN (
    SELECT profile, event_name, keys, is_shown, samples, unnest(CASE WHEN $latency THEN [false, true] ELSE [false] END) AS is_latency,
           unnest(CASE WHEN $latency THEN [period, wall] ELSE [period] END) AS amount,
           unnest(CASE WHEN $latency THEN [period_squares, wall_squares] ELSE [period_squares] END) AS squares
    FROM _run_totals($old, $new, string_to_array(lower(replace($sort, ' ', '')), ','))
  ) USING (profile, event_name)
), _sums AS (
  SELECT group_key, event_name, is_latency, is_controlled, old_runs, new_runs, is_new, keys, is_shown, sum(samples) AS samples,
         sum(amount) AS amount, sum(squares) AS squares, sum(amount * amount) AS by_itself, sum(amount * run_total) AS by_total
  FROM _amounts
  GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9
), _sides AS (
  SELECT *, CASE WHEN is_new THEN new_runs ELSE old_runs END AS runs, ratio(amount, sum(amount) OVER side) AS share,
         bool_and(samples IS NOT NULL) OVER pair AS is_counted,
         sum(amount) OVER side AS total, sum(squares) OVER side AS all_squares, sum(by_total) OVER side AS totals_squared,
         sum(CASE WHEN is_new THEN 0 ELSE amount END) OVER pair / old_runs AS old_total,
         sum(CASE WHEN is_new THEN amount ELSE 0 END) OVER pair / new_runs AS new_total
  FROM _sums
  WINDOW side AS (PARTITION BY group_key, event_name, is_latency, is_new), pair AS (PARTITION BY group_key, event_name, is_latency)
), _pairs AS (
  SELECT group_key, event_name, is_latency, is_controlled, keys, bool_and(is_counted) AS is_counted, max(old_total) AS old_total, max(new_total) AS new_total,
         old_runs + new_runs - 2 AS freedom, ratio(1 / old_runs + 1 / new_runs, old_runs + new_runs - 2) AS pooling,
         sum(CASE WHEN is_new THEN 0 ELSE samples END) AS old_samples, sum(CASE WHEN is_new THEN samples ELSE 0 END) AS new_samples,
         sum(CASE WHEN is_new THEN 0 ELSE amount END) / old_runs AS old_amount,
         sum(CASE WHEN is_new THEN amount ELSE 0 END) / new_runs AS new_amount,
         sum(squares / (runs * runs)) AS amount_sampling, sum(by_itself - amount * amount / runs) AS amount_deviations,
         1e4 * sum(ratio(pow(1 - share, 2) * squares + share * share * (all_squares - squares), total * total)) AS share_sampling,
         1e4 * sum(ratio(by_itself - 2 * share * by_total + share * share * totals_squared, pow(total / runs, 2))) AS share_deviations
  FROM _sides WHERE is_shown
  GROUP BY 1, 2, 3, 4, 5, old_runs, new_runs
), _shares AS (
  -- Only the rows that are large enough for a verdict share the chance of a false one, which is 1 in 1000.
  SELECT *, share_sampling AS sampling, share_deviations * pooling AS spread, sqrt(2 * ln(1000.0 * candidates)) AS sigmas
  FROM (
    SELECT *, greatest(1, sum(CAST(greatest(old_share, new_share) >= $threshold AS BIGINT)) OVER (PARTITION BY event_name, is_latency)) AS candidates
    FROM (
      SELECT *, 100 * coalesce(ratio(old_amount, old_total), old_amount) AS old_share,
             100 * coalesce(ratio(new_amount, new_total), new_amount) AS new_share
      FROM _pairs
    )
  )
), _growths AS (
  SELECT * EXCLUDE (noise), new_share - old_share AS delta, CASE WHEN freedom IS NOT NULL AND is_counted THEN noise END AS share_noise,
         new_amount - old_amount AS change, amount_sampling AS sampling, amount_deviations * pooling AS spread,
         sqrt(2 * ln(1000.0 * candidates)) AS sigmas
  FROM _with_noise('_shares')
), _confirmations AS (
  -- The amount only has to confirm what the share has shown, so it may be less certain.
  SELECT * EXCLUDE (noise), noise AS amount_noise, amount_sampling AS sampling, amount_deviations * pooling AS spread,
         sqrt(2 * ln(30.0 * candidates)) AS sigmas
  FROM _with_noise('_growths')
), _verdicts AS (
  SELECT *, CASE WHEN (abs(delta) > greatest(share_noise, $threshold) AND change * signum(delta) > noise
                       OR is_controlled AND abs(change) > greatest(amount_noise, $threshold / 100 * old_total))
                  AND is_counted AND (NOT regexp_like($sort, 'symbol|src', 'i') OR objects IS NULL)
                 THEN CASE WHEN change > 0 THEN 'regression' ELSE 'improvement' END END AS verdict
  FROM _lost_names($old, $new) CROSS JOIN _with_noise('_confirmations')
)
SELECT group_key, event_name, is_latency, keys, old_samples, new_samples, old_share, new_share, delta, share_noise AS noise,
       old_amount, new_amount, change, CASE WHEN is_counted THEN noise END AS change_noise, old_total, new_total, verdict,
       CAST(row_number() OVER (
         PARTITION BY group_key, event_name, is_latency
         ORDER BY verdict DESC NULLS LAST, round(abs(delta), 9) DESC, new_amount DESC, old_amount DESC, keys
       ) AS BIGINT) AS rank
FROM _verdicts;
