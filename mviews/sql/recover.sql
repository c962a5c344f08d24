{{/* Inserts the external table "sent". Its rows arrive before the fence is read, so it does not matter where the sender was paused. */}}
{{define "insert sent" -}}
INSERT INTO {{.Facts}} (shipment, {{join .Columns ", "}})
SELECT toUUID('{{.Label}}'), {{join .Columns ", "}} FROM sent
WHERE NOT throwIf((SELECT count() FROM {{.Fences}} WHERE shipment = '{{.Shipment}}' AND try > {{.Try}}) > 0,
    'another process has taken over this shipment')
{{- end}}

{{/* The net sign of each revision of the calls in "sent". Unlike the shipment column, it survives merges. */}}
{{define "net signs" -}}
SELECT tenant, call_id, attempt, revision, sum(sign)
FROM {{.Facts}}
WHERE {{.Where}} AND (tenant, started_at, call_id, attempt) GLOBAL IN (SELECT tenant, started_at, call_id, attempt FROM sent)
GROUP BY ALL
{{- end}}
