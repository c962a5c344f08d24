SELECT coalesce((SELECT config::text FROM callfold.agent_configs WHERE tenant = k.tenant AND hash = k.hash), '')
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS k (tenant, hash, n)
ORDER BY k.n
