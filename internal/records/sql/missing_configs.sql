-- In order, so that two transactions that add the same configs cannot deadlock.
SELECT k.n
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS k (tenant, hash, n)
WHERE (SELECT true FROM callfold.agent_configs WHERE tenant = k.tenant AND hash = k.hash) IS NULL
ORDER BY k.tenant, k.hash
