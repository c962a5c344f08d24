-- Up to $5 calls that have no outcome, after the position $1 to $4.
SELECT tenant, call_id, attempt, status, heard_at FROM callfold.calls
WHERE heard_at >= $1 AND (heard_at, call_id, tenant, attempt) > ($1::timestamptz, $2::text, $3::text, $4::integer)
ORDER BY heard_at, call_id, tenant, attempt
LIMIT $5
