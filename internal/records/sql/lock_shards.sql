-- $1 the class of lock, $2 the shards in ascending order.
SELECT pg_advisory_xact_lock($1, shard) FROM unnest($2::integer[]) AS shard
