INSERT INTO callfold.webhooks
    (id, token_hash, sealed_secret, provider, tenant, public_url, zone, currency, labels, hangup_only, expires_at, created_at)
VALUES ($1, $2, $3, $4, nullif($5, ''), $6, $7, $8, $9, $10, $11, $12)
