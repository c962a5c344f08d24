{{/* Takes a statement. Counters, views and facts all offer bucket, n_calls and the dimensions under the same names. */}}
{{define "query" -}}
SELECT {{join .Output ", "}} FROM (
    SELECT {{join .Columns ", "}}
    FROM {{.From}}
    WHERE {{.Where}}
    {{- if .Keys}} GROUP BY {{join .Keys ", "}}{{end}}
    {{- if .Having}} HAVING {{join .Having " AND "}}{{end}}
)
{{if .Order}}ORDER BY {{join .Order ", "}}{{end}}
LIMIT {{.Limit}}
{{- end}}

{{/* Takes a factRange. Signed sums need no FINAL: a replaced revision and its retraction cancel. */}}
{{define "facts in range" -}}
(SELECT *, toStartOfFifteenMinutes(toDateTime(started_at, 'UTC')) AS bucket FROM {{.Table}} {{if .Current}}FINAL{{end}} WHERE {{.Where}}{{if .Current}} AND sign > 0{{end}})
{{- end}}

{{/* Takes a callCount. Counts by whole days, so it may count too many and never too few. */}}
{{define "count calls" -}}
SELECT sum(n_calls), sumIf(n_calls, bucket < {{.Covers}}) FROM {{.Table}} WHERE NOT detailed AND daily AND {{.Where}}
{{- end}}
