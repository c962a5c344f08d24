-- One probe for each key. {columns} is filled in from columns.go.
SELECT k.n, c.*
FROM unnest($1::text[], $2::text[], $3::integer[]) WITH ORDINALITY AS k (tenant, call_id, attempt, n),
LATERAL (
    SELECT {columns} FROM callfold.calls
    WHERE call_id = k.call_id AND tenant = k.tenant AND attempt = k.attempt
    LIMIT 1
) AS c
