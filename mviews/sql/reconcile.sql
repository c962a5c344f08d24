{{/* The first 8 bytes of callfold.call_hash in PostgreSQL. */}}
{{define "call hash" -}}
reinterpretAsUInt64(SHA256(concat(toString(attempt), ':', toString(length(tenant)), ':', tenant, call_id)))
{{- end}}

{{/* Sums up .From by tenant and day. A fact and its retraction cancel, whether or not they were merged. */}}
{{define "digest facts" -}}
SELECT tenant, toDate(started_at) AS day,
    sumIf(sign, NOT retired),
    sumIf(sign, retired),
    sumWithOverflow(toUInt64(sign * NOT retired) * cityHash64(formatRow('RowBinary', {{join .Values ", "}})))
FROM (SELECT *, {{.Retired}} AS retired FROM {{.From}} WHERE {{.Where}})
GROUP BY tenant, day
{{- end}}

{{/* Takes back the extra copies of facts. They are all alike, so it does not matter which a merge keeps. */}}
{{define "retract copies" -}}
INSERT INTO {{.Facts}} (shipment, {{join .Columns ", "}})
SELECT toUUID('{{.Label}}'), {{range $i, $name := .Columns}}{{if $i}}, {{end}}{{if eq $name "sign"}}-1{{else}}{{$name}}{{end}}{{end}}
FROM (
    SELECT *,
        sum(sign) OVER (PARTITION BY tenant, call_id, attempt, revision) AS net,
        row_number() OVER (PARTITION BY tenant, call_id, attempt, revision) AS copy
    FROM {{.Facts}} WHERE {{.Where}}
)
WHERE copy < net
{{- end}}

{{/* The rows that, added to the counters, would make them the sum of the facts. */}}
{{define "counter corrections" -}}
SELECT {{join .Keys ", "}}
    {{- range .Sums}}, sum({{.}} * side) AS missing_{{.}}{{end}}
    {{- range .Maps}}, sumMap({{.}}.1, arrayMap(n -> n * side, {{.}}.2)) AS missing_{{.}}{{end}}
FROM (
    SELECT {{join .Columns ", "}}, toInt8(1) AS side FROM ({{template "counters" .Facts}})
    UNION ALL
    SELECT {{join .Columns ", "}}, toInt8(-1) AS side FROM {{.Counters}} WHERE {{.Where}}
)
GROUP BY {{join .Keys ", "}}
HAVING 0
    {{- range .Sums}} OR missing_{{.}} != 0{{end}}
    {{- range .Maps}} OR arrayExists(n -> n != 0, missing_{{.}}.2){{end}}
{{- end}}
