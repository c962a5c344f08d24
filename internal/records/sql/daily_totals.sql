-- Totals of the finished calls of the tenants $1 that started from $2 until $3, less those that $4, $5
-- and $6 name. They come by quarter of an hour, from which the days of any zone add up.
SELECT date_bin('15 minutes', started_at, timestamptz '2000-01-01 00:00Z'), count(*), count(*) FILTER (WHERE answered),
    coalesce(sum(talk_seconds::numeric), 0)::text, coalesce(sum(cost), 0)::text
FROM callfold.calls AS c
WHERE tenant = ANY ($1::text[]) AND started_at >= $2 AND started_at < $3 AND heard_at IS NULL
  AND NOT EXISTS (
    SELECT FROM unnest($4::text[], $5::text[], $6::integer[]) AS k (tenant, call_id, attempt)
    WHERE k.tenant = c.tenant AND k.call_id = c.call_id AND k.attempt = c.attempt
)
GROUP BY 1
