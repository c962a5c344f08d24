-- The calls that started from $1 until $2 and that only ClickHouse still holds.
SELECT tenant, started_at, hash
FROM callfold.retired_calls JOIN callfold.retired_months USING (month)
WHERE started_at >= $1 AND started_at < $2 AND counted
