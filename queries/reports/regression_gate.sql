-- A gate for CI. It fails with exit status 3 if the new side is slower, and names the functions that explain that. What it
-- cannot judge ends with status 4.
--
-- Give each side four or more runs that took turns, as perfql compare records them. The verdicts are those of run_diff and
-- profile_diff. More CPU time fails too, unless wall-clock time shows that the run is no slower.
--
--   $old = 'old': The side to compare with: a name, a folder, a glob or a label such as version=1.
--   $new = 'new': The side to judge.
--   $by = '': A label, such as host, whose every value is judged apart.
--   $max_percent = 5: How much slower the whole run may be.
--   $function_percent = 0: If above 0, how much any one function may grow, as a share of the old total.
--   $function = '': Gives that budget to this function alone.
--   $sigmas = 2.65: How many standard errors the whole run's growth must exceed, before allowing for few runs.
--   passed: True, or the run stops with the reason.
--   worst: The function that grew most.
--   growth_percent: Its growth, as a share of the old total.
--   wall_percent: The change in wall-clock time.
--   note: What a reader should know, such as that one run a side proves little.
WITH measures AS (
  SELECT *, coalesce(group_label, '') AS group_key, measure = 'wall-clock time' AS is_wall,
         concat(measure, coalesce(' +' || round(percent, 1) || '%', ' up from none'),
                CASE WHEN measure LIKE '% time' THEN ' (' || round(old_mean / 1e6, 1) || ' to ' || round(new_mean / 1e6, 1) || ' ms)' END,
                CASE WHEN verdict IS NOT NULL AND percent <= $max_percent THEN ' and its shortest run +' || round(shortest_percent, 1) || '%' END,
                ' for ' || $by || '=' || group_label) AS words
  FROM run_diff($old, $new, $max_percent, $by, $sigmas)
), counted AS (
  SELECT * FROM (
    SELECT *, bool_or(is_wall AND doubt IS DISTINCT FROM 'length' AND 100 * (change + noise) <= $max_percent * old_mean)
                OVER (PARTITION BY group_key) AS is_no_slower
    FROM measures
  )
  WHERE is_wall OR NOT is_no_slower
), whole AS (
  SELECT max(CASE WHEN is_wall THEN percent END) AS wall_percent, max(old_runs + new_runs) AS runs, bool_and(took_turns) AS took_turns,
         max(CASE WHEN is_wall AND doubt IS NULL THEN 100 * ratio(noise, old_mean) END) AS noise_percent,
         array_agg(words ORDER BY NOT is_wall, percent DESC) FILTER (WHERE verdict = 'regression') AS slower,
         min(CASE
           WHEN doubt = 'length' THEN CASE WHEN NOT is_wall THEN 'the recordings differ in length, and may not be of whole runs' END
           WHEN change <= 0 OR percent <= $max_percent THEN NULL
           WHEN doubt = 'drift' THEN words || ', but all functions slowed alike and the sides did not take turns, so the machine may have drifted'
           WHEN verdict IS NULL AND (least(old_runs, new_runs) < 3 OR percent > 30) THEN words || ', which is within the noise of so few or so uneven runs'
         END || '; record four or more runs a side in turns, as perfql compare does') AS unsure,
         CASE WHEN bool_and(doubt IS NOT DISTINCT FROM 'count') FILTER (WHERE NOT is_wall)
              THEN 'the profiles do not say how many samples they stand for, so noise cannot be told from change' END AS uncounted
  FROM counted
), grown AS (
  SELECT *, name || ' +' || round(growth_percent, 1) || '%' AS words
  FROM (
    SELECT coalesce(keys['symbol'], keys['dso'], 'unknown code') AS name, verdict, change > change_noise AS is_clear,
           100 * ratio(change, old_total) AS growth_percent
    FROM _key_changes($old, $new, 'dso,symbol', 0.5, $by, false)
    -- Other events explain nothing of time, and count only where there is no time to judge.
    WHERE old_total > 0 AND new_total > 0 AND event_name IN (
      SELECT event_name FROM events JOIN profiles USING (profile)
      WHERE in_profiles(profile, $new) AND (role = 'time' OR role IN ('count', 'snapshot') AND NOT has_switches)
      QUALIFY role = 'time' OR NOT bool_or(role = 'time') OVER ())
  )
), functions AS (
  SELECT first_value(name ORDER BY growth_percent DESC, name) AS worst, max(growth_percent) AS growth_percent,
         bool_or(name = stable_name($function)) AS has_function,
         array_agg(words ORDER BY verdict DESC, growth_percent DESC, name)
           FILTER (WHERE verdict = 'regression' OR growth_percent >= greatest(1, $max_percent / 2.0)) AS causes,
         array_agg(words ORDER BY growth_percent DESC, name) FILTER (
           WHERE $function_percent > 0 AND growth_percent > $function_percent
             AND CASE WHEN $function = '' THEN verdict = 'regression' ELSE name = stable_name($function) AND is_clear END) AS over_budget
  FROM grown
), events AS (
  SELECT bool_or(has_partner) AS have_partner, bool_or(is_new) AND NOT bool_and(is_new) AS are_open FROM _compared_events($old, $new)
), outcome AS (
  SELECT *, CASE
      WHEN are_open IS NOT TRUE THEN 'the sides ' || $old || ' and ' || $new || ' are not both open; open them as old=FOLDER new=FOLDER'
      WHEN NOT have_partner THEN 'the sides have no event in common; record both with the same -e'
      WHEN runs IS NULL THEN coalesce(fault, 'the sides have no measure in common')
      ELSE fault
    END AS unsound, CASE
      WHEN cardinality(slower) > 0 THEN concat(array_to_string(array_slice(slower, 1, 4), ', '),
        CASE WHEN objects IS NULL THEN '; grown most: ' || nullif(array_to_string(array_slice(causes, 1, 3), ', '), '') END)
      WHEN cardinality(over_budget) > 0 THEN array_to_string(array_slice(over_budget, 1, 5), ', ') || ' of the old total'
    END AS regressed, CASE
      WHEN $function_percent > 0 AND objects IS NOT NULL THEN 'one side lacks the names of ' || objects
      WHEN $function <> '' AND $function_percent <= 0 THEN 'a function is named, but function_percent gives it no budget'
      WHEN $function <> '' AND has_function IS NOT TRUE THEN 'neither side has samples in ' || $function
      ELSE coalesce(uncounted, unsure)
    END AS undecided
  FROM whole CROSS JOIN functions CROSS JOIN events CROSS JOIN _lost_names($old, $new) CROSS JOIN _unsound_runs($old, $new, $by)
)
SELECT CASE WHEN unsound IS NULL AND regressed IS NOT NULL THEN assert(false, 'regressed: ' || regressed)
            ELSE inconclusive(coalesce(unsound, undecided)) END AS passed,
       worst, growth_percent, wall_percent,
       nullif(concat_ws('; ',
         CASE WHEN runs = 2 THEN 'one run a side cannot tell noise from change: give it four or more'
              WHEN NOT took_turns THEN 'the sides did not take turns' END,
         CASE WHEN runs > 2 AND noise_percent > 2 * $max_percent THEN 'noise of ' || format_percent(noise_percent / 100) || ' may hide a smaller slowdown: record more runs' END,
         'functions are not judged, because one side lacks the names of ' || objects), '') AS note
FROM outcome;
