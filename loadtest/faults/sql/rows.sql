-- The calls whose ids start with $1, in the shape of outcome.
SELECT call_id, tenant, status,
    (SELECT count(*) FROM jsonb_object_keys(numbers)),
    coalesce(jsonb_array_length(turns), 0),
    coalesce(talk_seconds, 0)::bigint,
    coalesce(cost * 10000, 0)::bigint,
    coalesce((SELECT config ->> 'name' FROM callfold.agent_configs AS a WHERE a.tenant = c.tenant AND a.hash = c.agent_config_hash), '')
FROM callfold.calls AS c
WHERE starts_with(call_id, $1)
