{{/*
Takes a statement. Counters, views and facts all offer bucket, n_calls and the dimensions under the same names.
It has no subquery, whose every column ClickHouse would analyse: an alias in WITH costs nothing unless it is used.
*/}}
{{define "query" -}}
WITH {{if .Facts}}{{template "fact aliases"}}, {{end}}{{join .Aliases ", "}}
SELECT {{join .Output ", "}}
FROM {{.From}}
WHERE {{.Where}}
{{- if .Keys}} GROUP BY {{join .Keys ", "}}{{end}}
{{- if .Having}} HAVING {{join .Having " AND "}}{{end}}
{{if .Order}}ORDER BY {{join .Order ", "}}{{end}}
LIMIT {{.Limit}}
{{- if .Settings}} SETTINGS {{join .Settings ", "}}{{end}}
{{- end}}

{{define "fact aliases"}}{{template "measures"}}, {{template "bucket"}} AS bucket{{end}}

{{/* Takes a callCount. Counts by whole days, so it may count too many and never too few. */}}
{{define "count calls" -}}
SELECT sum(n_calls), sumIf(n_calls, bucket < {{.Covers}}) FROM {{.Table}} WHERE detailed = false AND daily = true AND {{.Where}}
{{- end}}
