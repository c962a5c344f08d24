INSERT INTO callfold.tenants (tenant, contact_key)
SELECT tenant, uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) FROM unnest($1::text[]) AS tenant
ORDER BY tenant
ON CONFLICT DO NOTHING
