-- $1 is a tenant, or empty for all.
SELECT id, token_hash, sealed_secret, provider, coalesce(tenant, ''), public_url, zone, currency, labels,
       hangup_only, expires_at, created_at, revoked_at
FROM callfold.webhooks
WHERE $1 = '' OR tenant = $1
ORDER BY created_at, id
