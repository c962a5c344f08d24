{{/* Copies one fact of each revision that has not been taken back. */}}
{{define "copy current facts" -}}
INSERT INTO {{.To}} (shipment, {{join .Columns ", "}})
SELECT toUUID('{{.Label}}'), {{join .Columns ", "}}
FROM (SELECT *, sum(sign) OVER (PARTITION BY tenant, call_id, attempt, revision) AS net FROM {{.From}} WHERE {{.Where}})
WHERE net > 0 AND sign > 0
LIMIT 1 BY tenant, call_id, attempt, revision
{{- end}}
