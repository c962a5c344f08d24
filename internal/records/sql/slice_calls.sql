-- The calls that started from $1 until $2, of the tenants $3 or of all. Of a conversation it reads
-- only what a fact holds. $4 is whether any call was ever retired. scan.go fills in the columns.
SELECT coalesce(jsonb_array_length(c.turns), 0), jsonb_path_query_array(c.turns, '$[*].latency_ms')::text, {columns}
FROM callfold.calls AS c
WHERE started_at >= $1 AND started_at < $2 AND change_seq IS NOT NULL
  AND ($3::text[] IS NULL OR tenant = ANY ($3))
  AND NOT ($4 AND EXISTS (
    SELECT FROM callfold.retired_calls AS r JOIN callfold.retired_months USING (month)
    WHERE r.hash = callfold.call_hash(c.tenant, c.call_id, c.attempt) OFFSET 0
  ))
