-- $1 is a tenant, or empty for any; $2 the webhook's id; $3 the time.
UPDATE callfold.webhooks
SET revoked_at = coalesce(revoked_at, $3), sealed_secret = ''
WHERE id = $2 AND ($1 = '' OR tenant = $1)
