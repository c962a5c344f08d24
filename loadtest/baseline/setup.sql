-- Turns callfold's schema into a baseline's. {{.Table}} is the one partition that it writes to.
SELECT callfold.add_month('{{.Month}}');

-- What an upsert needs to cope with repeats and swaps, in place of callfold's fold state. Neither is published.
ALTER TABLE callfold.calls ADD cost_at timestamptz, ADD last_turn integer;

-- Room on each page lets most updates stay on it, and so skip the indexes.
ALTER TABLE {{.Table}} SET (fillfactor = 50);

{{if .Full -}}
-- PostgreSQL allows no column list with this identity. Partitions do not inherit it.
ALTER PUBLICATION callfold SET TABLE callfold.agent_configs, callfold.calls;
ALTER TABLE callfold.calls REPLICA IDENTITY FULL;
ALTER TABLE {{.Table}} REPLICA IDENTITY FULL;
{{- end}}
