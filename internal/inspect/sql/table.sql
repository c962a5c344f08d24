-- The table that $1 names, with every name quoted as test_decoding quotes it.
SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname), c.relkind IN ('r', 'p') AND c.relpersistence = 'p',
    ARRAY(
        SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class
        WHERE oid = c.oid OR oid IN (SELECT relid FROM pg_partition_tree(c.oid))),
    columns.names, columns.quoted,
    ARRAY(
        SELECT quote_ident(a.attname) FROM pg_index i JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey)
        WHERE i.indrelid = c.oid AND i.indisprimary),
    current_setting('wal_level')
FROM pg_class c, LATERAL (
    -- A publication leaves generated columns out.
    SELECT array_agg(attname::text ORDER BY attnum), array_agg(quote_ident(attname) ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
) AS columns (names, quoted)
WHERE c.oid = $1::text::regclass
