SELECT hash FROM callfold.agent_configs WHERE tenant = $1
EXCEPT
SELECT agent_config_hash FROM callfold.calls WHERE tenant = $1
