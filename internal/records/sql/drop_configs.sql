-- Deletes the configs $2 of the tenant $1, except those of calls that are open or were written after the change $3.
DELETE FROM callfold.agent_configs
WHERE tenant = $1 AND hash IN (
    SELECT unnest($2::text[]) COLLATE "C"
    EXCEPT SELECT agent_config_hash FROM callfold.calls WHERE tenant = $1 AND change_seq > $3
    EXCEPT SELECT agent_config_hash FROM callfold.calls WHERE tenant = $1 AND heard_at IS NOT NULL
)
