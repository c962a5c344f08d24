INSERT INTO callfold.bi_logins (username, hash, tenant, costs, name, created_at, expires_at)
SELECT $1::text, $2::bytea, nullif($3::text, ''), $4::boolean, $5::text, $6::timestamptz, $7::timestamptz
WHERE $8::bigint > (
    SELECT count(*) FROM callfold.bi_logins
    WHERE coalesce(tenant, '') = $3 AND revoked_at IS NULL AND coalesce(expires_at > $6, true))
