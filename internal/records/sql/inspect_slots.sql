SELECT slot_name::text, active, coalesce(wal_status = 'lost', false), coalesce(greatest(written - restart_lsn, 0), 0)::bigint
FROM pg_replication_slots,
    LATERAL (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END) AS wal (written)
ORDER BY slot_name
