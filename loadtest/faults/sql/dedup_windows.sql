SELECT name AS Name, extract(engine_full, 'non_replicated_deduplication_window = (\\d+)') AS Size
FROM system.tables
WHERE database = currentDatabase() AND Size != ''
