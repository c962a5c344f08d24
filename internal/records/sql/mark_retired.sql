-- Leaves a mark for each call of the month $1 that changed at or after $2 in the change feed.
-- A call that was retired before, and revived, keeps its first mark: that describes its fact.
INSERT INTO callfold.retired_calls AS r (hash, started_at, month, counted, tenant)
SELECT callfold.call_hash(tenant, call_id, attempt), started_at, month, NOT void, tenant
FROM callfold.calls WHERE month = $1::text::date AND change_seq >= $2
ON CONFLICT (hash) DO UPDATE SET started_at = excluded.started_at, counted = excluded.counted
WHERE r.month = excluded.month AND (r.started_at, r.counted) <> (excluded.started_at, excluded.counted)
