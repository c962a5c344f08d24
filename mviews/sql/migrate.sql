{{define "create migrations" -}}
CREATE TABLE IF NOT EXISTS {{.Table "migrations"}} (name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = {{.Engine "ReplacingMergeTree"}} ORDER BY name
{{- end}}
