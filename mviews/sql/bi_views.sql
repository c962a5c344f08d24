{{/* Each takes a layout. The views read with their definer's rights, so that a login needs none on what lies beneath. */}}
{{define "bi definer"}}DEFINER = CURRENT_USER SQL SECURITY DEFINER{{end}}

{{/* A filter that a reader slipped in would run on the table beneath, with the definer's rights. */}}
{{define "bi unfiltered"}}SETTINGS additional_table_filters = {}{{end}}

{{define "bi current" -}}
FROM {{.Table "facts"}} FINAL WHERE sign > 0 {{template "bi unfiltered"}}
{{- end}}

{{define "bi columns" -}}
tenant, call_id, attempt, revision, status, answered, direction, answered_by, agent, agent_version, campaign, region,
language, provider, disposition, end_reason, line, parent_call_id, nullIf(contact, 0) AS contact,
created_at, started_at, answered_at, ended_at, talk_seconds, billed_seconds, queue_seconds, post_dial_seconds,
ring_seconds, transcribe_seconds, turns, latencies_ms, labels, numbers
{{- end}}

{{define "bi view calls" -}}
{{template "bi definer"}} AS SELECT {{template "bi columns"}} {{template "bi current" .}}
{{- end}}

{{define "bi view calls_with_costs" -}}
{{template "bi definer"}} AS SELECT {{template "bi columns"}}, cost, currency {{template "bi current" .}}
{{- end}}

{{define "bi view call_transitions" -}}
{{template "bi definer"}} AS
SELECT tenant, call_id, attempt, started_at, step, reached AS status, at
FROM (SELECT tenant, call_id, attempt, started_at, timeline_status, timeline_at {{template "bi current" .}})
ARRAY JOIN arrayEnumerate(timeline_at) AS step, timeline_status AS reached, timeline_at AS at
{{- end}}

{{/* Naming their columns lets these two be created before the reports are first built. */}}
{{define "bi view daily_contacts" -}}
(tenant String, day Date, campaign String, contacts UInt64, contact_reach Nullable(Float64), as_of DateTime64(6, 'UTC'))
{{template "bi definer"}} AS SELECT tenant, day, campaign, contacts, contact_reach, as_of FROM {{.Table "report_contacts"}} {{template "bi unfiltered"}}
{{- end}}

{{define "bi view daily_concurrency" -}}
(tenant String, day Date, campaign String, peak_concurrency UInt64, as_of DateTime64(6, 'UTC'))
{{template "bi definer"}} AS SELECT tenant, day, campaign, peak_concurrency, as_of FROM {{.Table "report_concurrency"}} {{template "bi unfiltered"}}
{{- end}}
