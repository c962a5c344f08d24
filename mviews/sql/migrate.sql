{{define "create migrations" -}}
CREATE TABLE IF NOT EXISTS {{.Table "migrations"}} (name String, applied_at DateTime('UTC') DEFAULT now())
ENGINE = {{.Engine "ReplacingMergeTree"}} ORDER BY name
{{- end}}

{{/*
For tables that get a small part several times a second. Merging a dozen at a time rewrites each row less often,
and sparse columns do not repay what they add to a merge.
*/}}
{{define "cheap merges"}}merge_selector_base = 12, ratio_of_defaults_for_sparse_serialization = 1{{end}}
