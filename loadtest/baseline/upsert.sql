{{/*
Upserts rows that set only some columns, and names only those, since PostgreSQL prepares every
expression again for each execution. Params are single values, or arrays if Many. Plain columns are
those that no workload sets to two values. Writing to the partition saves routing each row.
*/ -}}
INSERT INTO {{.Table}} AS c (
    month, revision, updated_at, void, truncated, call_id, tenant, attempt, created_at, status, answered, started_at
    {{- if .Status}}, queued_at, dialing_at, ringing_at, answered_at, ended_at, outcome_at, talk_seconds{{end}}
    {{- if .Turns}}, turns, last_turn{{end}}
    {{- if .Cost}}, cost, costs, cost_at{{end}}
    {{- range .Plain}}, {{.}}{{end}}
)
SELECT '{{.Month}}', 1, now(), false, false, call_id, tenant, attempt, created_at
    {{- if .Status}},
    coalesce(status, 'QUEUED'), answered_at IS NOT NULL, coalesce(least(dialing_at, ringing_at, answered_at), created_at),
    queued_at, dialing_at, ringing_at, answered_at, ended_at, outcome_at, date_part('epoch', ended_at - answered_at)
    {{- else}}, 'QUEUED', false, created_at{{end}}
    {{- if .Turns}}, turns, last_turn{{end}}
    {{- if .Cost}}, cost, costs, cost_at{{end}}
    {{- range .Plain}}, {{.}}{{end}}
FROM (
    SELECT {{range $i, $p := .Params}}{{if $i}}, {{end}}
        {{- if $.Many}}unnest({{$p.Number}}::{{$p.Sent}}[]){{else}}{{$p.Number}}::{{$p.Sent}}{{end}}::{{$p.Type}} AS {{$p.Name}}
    {{- end}}
) AS r
ON CONFLICT (call_id, tenant, attempt, month) DO UPDATE SET
    revision = c.revision + 1,
    updated_at = excluded.updated_at,
    created_at = least(c.created_at, excluded.created_at)
{{- if .Status}},
    {{- $order := `'{QUEUED,DIALING,RINGING,IN_PROGRESS,TRANSCRIBING,COMPLETED,NO_ANSWER,BUSY,CANCELED,FAILED}'::text[]`}}
    status = CASE WHEN array_position({{$order}}, excluded.status) > array_position({{$order}}, c.status)
        THEN excluded.status ELSE c.status END,
    answered = c.answered OR excluded.answered,
    queued_at = least(c.queued_at, excluded.queued_at),
    dialing_at = least(c.dialing_at, excluded.dialing_at),
    ringing_at = least(c.ringing_at, excluded.ringing_at),
    answered_at = least(c.answered_at, excluded.answered_at),
    ended_at = least(c.ended_at, excluded.ended_at),
    outcome_at = least(c.outcome_at, excluded.outcome_at),
    started_at = coalesce(
        least(c.dialing_at, c.ringing_at, c.answered_at, excluded.dialing_at, excluded.ringing_at, excluded.answered_at),
        c.started_at),
    talk_seconds = date_part('epoch', least(c.ended_at, excluded.ended_at) - least(c.answered_at, excluded.answered_at))
{{- end}}
{{- if .Turns}},
    last_turn = greatest(c.last_turn, excluded.last_turn),
    turns = CASE
        WHEN excluded.turns IS NULL THEN c.turns
        WHEN c.turns IS NULL THEN excluded.turns
        WHEN (excluded.turns -> 0 -> 'index')::integer > c.last_turn THEN c.turns || excluded.turns
        -- Only a repeat or a swap pays for sorting.
        ELSE (SELECT jsonb_agg(turn) FROM (
            SELECT DISTINCT ON ((turn -> 'index')::integer) turn
            FROM jsonb_array_elements(c.turns || excluded.turns) AS turn ORDER BY (turn -> 'index')::integer) AS sorted)
    END
{{- end}}
{{- if .Cost}},
    {{- $costs := `CASE WHEN c.cost_at > excluded.cost_at THEN excluded.costs || c.costs ELSE c.costs || excluded.costs END`}}
    cost_at = greatest(c.cost_at, excluded.cost_at),
    costs = coalesce({{$costs}}, c.costs, excluded.costs),
    cost = CASE
        WHEN c.costs IS NOT NULL AND excluded.costs IS NOT NULL THEN (SELECT sum(value::numeric) FROM jsonb_each_text({{$costs}}))
        WHEN c.cost_at > excluded.cost_at THEN c.cost
        ELSE coalesce(excluded.cost, c.cost)
    END
{{- end}}
{{- range .Plain}},
    {{.}} = coalesce(excluded.{{.}}, c.{{.}})
{{- end}}
