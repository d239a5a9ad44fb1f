-- The critical path of each request in a table, view or file with the columns tid, start and end. The times may be
-- timestamps, text such as 2026-03-01T12:00:00.25+01:00 (UTC if it has no zone), seconds to nanoseconds since 1970, or
-- seconds or nanoseconds on the recording's clock. A request that was not recorded has no rows.
--
--   profile: The profile's name.
--   request_tid, request_start, request_end: The request, as given.
--   time: When the piece begins.
--   duration: In nanoseconds. A request's pieces add up to its recorded part.
--   utid, tid, comm: The thread that the request was waiting for, which may be its own.
--   state, cause: As in critical_path.
--   stack_id: The nearest sample of a running thread, or the stack of a wait.
CREATE FUNCTION request_paths(requests TEXT DEFAULT '_no_requests') RETURNS TABLE AS
WITH pieces AS (
  SELECT p.profile, r.tid AS request_tid, r.start AS request_start, r."end" AS request_end,
         unnest(_request_path(p.profile, r.tid, r.start, r."end")) AS piece
  FROM (SELECT profile FROM runs) p CROSS JOIN query_table($requests) r
), flat AS (
  SELECT profile, request_tid, request_start, request_end, piece['time'] AS time, piece['duration'] AS duration,
         piece['utid'] AS utid, piece['state'] AS state, piece['cause'] AS cause, piece['stack_id'] AS stack_id
  FROM pieces
)
SELECT f.profile, request_tid, request_start, request_end, time, duration, f.utid, tid, comm, state, cause, stack_id
FROM threads t RIGHT JOIN flat f ON f.profile = t.profile AND f.utid = t.utid;
