INSERT INTO callfold.agent_configs (tenant, hash, config)
SELECT tenant, hash, config::jsonb FROM unnest($1::text[], $2::text[], $3::text[]) AS k (tenant, hash, config)
ON CONFLICT DO NOTHING
