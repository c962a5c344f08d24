-- Each table and partition whose updates are published, under the table at the top of its tree.
-- Columns that came with PostgreSQL 15 are read through JSON, since the user's own server may be older.
WITH published AS (
    SELECT p.pubname, c.oid, coalesce(pg_partition_root(c.oid), c.oid) AS root, nullif(to_jsonb(t) -> 'attnames', 'null') AS names
    FROM pg_publication_tables t
    JOIN pg_publication p USING (pubname)
    JOIN pg_namespace n ON n.nspname = t.schemaname
    JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = t.tablename
    WHERE p.pubupdate AND t.schemaname <> 'callfold' -- whose updates carry every column
), members AS (
    SELECT p.*, m.relid
    FROM published p, LATERAL (SELECT p.oid UNION SELECT relid::oid FROM pg_partition_tree(p.oid)) AS m (relid)
)
SELECT (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = m.root) AS root,
    format('%s.%I', c.relnamespace::regnamespace, c.relname) AS name,
    CASE c.relreplident WHEN 'd' THEN 'DEFAULT' WHEN 'f' THEN 'FULL' WHEN 'i' THEN 'USING INDEX' ELSE 'NOTHING' END,
    array_agg(DISTINCT quote_ident(m.pubname)),
    array_agg(DISTINCT quote_ident(a.attname)),
    coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)) > 0, false),
    EXISTS (
        SELECT FROM pg_publication_rel r
        WHERE coalesce(pg_partition_root(r.prrelid), r.prrelid) = m.root AND to_jsonb(r) ->> 'prattrs' IS NOT NULL)
FROM members m
JOIN pg_class c ON c.oid = m.relid AND (c.reltoastrelid <> 0 OR c.relkind = 'p')
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
WHERE a.attstorage IN ('x', 'e') AND (m.names IS NULL OR m.names ? a.attname)
    -- The identity's own columns are sent with every update.
    AND NOT EXISTS (
        SELECT FROM pg_index i
        WHERE i.indrelid = c.oid AND a.attnum = ANY (i.indkey) AND (i.indisreplident OR i.indisprimary AND c.relreplident IN ('d', 'f')))
GROUP BY m.root, c.oid, c.relnamespace, c.relname, c.relreplident, c.reltoastrelid
ORDER BY root, name
