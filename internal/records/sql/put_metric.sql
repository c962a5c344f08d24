INSERT INTO callfold.metrics (tenant, name, definition, updated_at) VALUES ($1, $2, $3::text::jsonb, now())
ON CONFLICT (tenant, name) DO UPDATE SET definition = excluded.definition, updated_at = excluded.updated_at
