SELECT call_id, tenant, attempt, status, answered, coalesce(direction, ''), coalesce(from_number, ''),
    coalesce(to_number, ''), coalesce(provider, ''), coalesce(provider_call_id, ''), coalesce(agent, ''),
    coalesce(agent_version, ''), coalesce(campaign, ''), coalesce(region, ''), coalesce(language, ''),
    coalesce(disposition, ''), coalesce(recording_url, ''), coalesce(currency, ''), coalesce(trim_scale(cost)::text, ''),
    coalesce(agent_config_hash, ''), talk_seconds, costs, labels, turns,
    created_at, started_at, queued_at, dialing_at, ringing_at, answered_at, ended_at, outcome_at
FROM callfold.calls
