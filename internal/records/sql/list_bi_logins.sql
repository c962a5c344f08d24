SELECT username, hash, coalesce(tenant, ''), costs, name, created_at, expires_at, revoked_at, present
FROM callfold.bi_logins
WHERE $1 IN ('', tenant)
ORDER BY created_at, username
