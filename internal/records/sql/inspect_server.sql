SELECT current_setting('server_version_num')::int / 10000, quote_ident(current_user), quote_ident(current_database()),
    pg_is_in_recovery(), current_setting('fsync')::bool, has_database_privilege(current_database(), 'CREATE'),
    current_setting('wal_level') = 'logical', coalesce(current_setting('max_slot_wal_keep_size', true), '-1') <> '-1',
    ARRAY(
        SELECT 'SCHEMA callfold' FROM pg_namespace WHERE nspname = 'callfold' AND NOT pg_has_role(nspowner, 'USAGE')
        UNION ALL
        SELECT format('%s callfold.%I', CASE c.relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, c.relname)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE n.nspname = 'callfold' AND c.relkind IN ('r', 'p', 'S') AND NOT pg_has_role(c.relowner, 'USAGE')
            -- A column's sequence follows its table.
            AND NOT (c.relkind = 'S' AND EXISTS (
                SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('a', 'i')))
        UNION ALL
        SELECT 'PUBLICATION callfold' FROM pg_publication WHERE pubname = 'callfold' AND NOT pg_has_role(pubowner, 'USAGE')
    ),
    ARRAY(SELECT DISTINCT quote_ident(pubname) FROM pg_publication_tables WHERE schemaname = 'callfold' AND tablename = 'outbox')
