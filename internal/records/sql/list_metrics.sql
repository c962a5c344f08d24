-- $1: a tenant, whose metrics come with the platform's, or NULL for all.
SELECT definition, updated_at FROM callfold.metrics
WHERE $1::text IS NULL OR tenant IN ($1, '')
ORDER BY tenant, name
