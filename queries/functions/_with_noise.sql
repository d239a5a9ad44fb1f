-- A table of changes, with the largest that chance can make as noise. Every comparison's verdict rests on this.
--
-- The table has the columns sampling, the variance that sampling gives the change; spread, the variance that the runs
-- show, from so many degrees of freedom; and sigmas, how many standard errors count if the variance is certain.
--
-- The larger variance counts. Only what the runs add to sampling is uncertain, so that raises the degrees of freedom
-- (Satterthwaite). Student's t then passes sqrt(df * (exp(sigmas^2 / df) - 1)) with a chance below exp(-sigmas^2 / 2).
CREATE FUNCTION _with_noise(changes TEXT) RETURNS TABLE AS
SELECT * EXCLUDE (sampling, spread, sigmas, df),
       sqrt(greatest(sampling, spread, 0) * coalesce(df * (exp(least(sigmas * sigmas / df, 50)) - 1), sigmas * sigmas)) AS noise
FROM (
  SELECT *, CASE WHEN spread > 1.001 * sampling AND freedom > 0 THEN freedom * pow(spread / (spread - sampling), 2) END AS df
  FROM query_table($changes)
);
