-- Settings for a transaction that holds locks which other processes wait for.
SELECT
    -- A paused process must not hold them for ever.
    set_config('idle_in_transaction_session_timeout', '30s', true),
    -- Redis forgets a report once its row is committed, so the commit must be durable.
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true),
    -- A plan made while a partition was empty would go on scanning all of it as it fills.
    set_config('enable_seqscan', 'off', true),
    set_config('jit', 'off', true)
