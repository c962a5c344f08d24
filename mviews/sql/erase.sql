{{/* Each of a tenant's own numbers, as it is spelled. */}}
{{define "list lines"}}SELECT DISTINCT toString(line) FROM {{.Table "facts"}} WHERE tenant = ?{{end}}

{{/* The calls of a tenant that have a contact or one of some lines. */}}
{{define "calls of a person" -}}
SELECT DISTINCT call_id, attempt FROM {{.Table "facts"}} WHERE tenant = ? AND (contact = ? OR has(?, toString(line)))
{{- end}}

{{/* No counter depends on these columns, and a fact and the copy that takes it back change alike. */}}
{{define "erase facts" -}}
ALTER TABLE {{.Local "facts"}}
UPDATE labels = map(), contact = if(contact = ?, toUInt64(?), contact), line = if(has(?, toString(line)), ?, toString(line))
WHERE tenant = ? AND has(?, concat(toString(attempt), ' ', call_id))
{{- end}}
