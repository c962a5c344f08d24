SELECT coalesce((SELECT max(attempt) FROM callfold.calls WHERE call_id = k.call_id AND tenant = k.tenant), 0)
FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS k (tenant, call_id, n)
ORDER BY k.n
