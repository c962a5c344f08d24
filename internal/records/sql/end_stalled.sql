-- $1 the class of shard locks, $2 and $3 the shipping lock, $4 the seconds after which a statement has stalled.
-- idle_in_transaction_session_timeout misses a client that froze in the middle of a statement or a COPY.
SELECT pg_terminate_backend(a.pid)
FROM pg_stat_activity AS a
WHERE a.datname = current_database() AND a.usename = current_user
  AND a.state = 'active' AND a.wait_event_type = 'Client' AND a.query_start < clock_timestamp() - make_interval(secs => $4::float8)
  AND EXISTS (
    SELECT FROM pg_locks AS l
    WHERE l.pid = a.pid AND l.locktype = 'advisory' AND l.granted
      AND (l.classid::bigint = $1::bigint OR (l.classid::bigint = $2::bigint AND l.objid::bigint = $3::bigint))
  )
