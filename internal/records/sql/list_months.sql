-- The partitions of calls, the oldest first.
SELECT to_date(substr(c.relname, 7), 'YYYY_MM')
FROM pg_inherits AS i JOIN pg_class AS c ON c.oid = i.inhrelid
WHERE i.inhparent = 'callfold.calls'::regclass AND c.relname ~ '^calls_\d{4}_\d{2}$'
ORDER BY 1
