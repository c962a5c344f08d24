{{/* Takes a fillChunk. The ended calls that it numbers, with the distributions of the default workload. */}}
{{define "calls" -}}
WITH
    {{.Shares}} AS shares,
    ['renewals', 'reminders', 'collections', 'surveys', 'onboarding', 'delivery', 'upgrades', 'bookings', 'winback', 'screening'] AS agents,
    indexOf(shares, roundDown({{uniform 1}}, shares)) - 1 AS rank,
    (rank * 7 + {{random 2}} % greatest(1, toUInt32(pow(rank + 1, -1.5) * 50))) % 50 AS config,
    1 + {{random 3}} % 9 AS place,
    {{uniform 4}} AS why,
    toInt64(least(greatest(-log(1 - {{uniform 5}}) * 90000, 200), 10800000)) AS talk_ms,
    toInt64(greatest(8000 * exp(0.8036 * sqrt(-2 * log(1 - {{uniform 6}})) * cos(2 * pi() * {{uniform 7}})), 200)) AS wrap_up_ms,
    {{.StartMicros}} + toInt64(number * {{.GapMicros}}) AS queued_us
SELECT
    number,
    concat('tenant-', toString(rank + 1)) AS tenant,
    fromUnixTimestamp64Micro(queued_us + 1000000, 'UTC') AS started_at,
    concat(lower(hex({{random 8}})), '-', toString(number)) AS call_id,
    1 AS attempt,
    toBool({{uniform 9}} < 0.45) AS answered,
    multiIf(answered, 'COMPLETED', why < 0.7, 'NO_ANSWER', why < 0.9, 'BUSY', 'FAILED') AS outcome,
    'OUTBOUND' AS direction,
    if(answered, 'HUMAN', '') AS answered_by,
    agents[1 + intDiv(config, 5)] AS agent,
    ['v1', 'v2', 'v3', 'v4', 'v5'][1 + config % 5] AS agent_version,
    concat(agent, ['-weekly', '-monthly', '-trial'][1 + {{random 10}} % 3]) AS campaign,
    ['IN-MH', 'IN-MH', 'IN-DL', 'IN-UP', 'IN-KA', 'IN-TG', 'IN-TN', 'IN-GJ', 'IN-WB'][place] AS region,
    ['en', 'hi', 'en', 'hi', 'en', 'en', 'ta', 'en', 'en'][place] AS language,
    ['twilio', 'plivo', 'exotel'][1 + {{random 11}} % 3] AS provider,
    if(answered, ['interested', 'not_interested', 'not_interested', 'callback', 'wrong_number'][1 + {{random 12}} % 5], '') AS disposition,
    concat('+910', toString(800000000 + rank * 4 + {{random 13}} % 4)) AS line,
    intHash64({{random 14}} % 1000000000) AS contact,
    fromUnixTimestamp64Micro(queued_us, 'UTC') AS created_at,
    arrayMap(ms -> fromUnixTimestamp64Micro(queued_us + ms * 1000, 'UTC'),
        if(answered, [0, 1000, 3000, 11000, 11000 + talk_ms, 11000 + talk_ms + wrap_up_ms], [0, 1000, 3000, 28000])) AS timeline_at,
    if(answered, ['QUEUED', 'DIALING', 'RINGING', 'IN_PROGRESS', 'TRANSCRIBING', 'COMPLETED'], ['QUEUED', 'DIALING', 'RINGING', outcome]) AS timeline_status,
    if(answered, timeline_at[4], NULL) AS answered_at,
    timeline_at[4 + answered] AS ended_at,
    if(answered, talk_ms / 1000, NULL) AS talk_seconds,
    1 AS queue_seconds,
    2 AS post_dial_seconds,
    if(answered, 8, NULL) AS ring_seconds,
    if(answered, wrap_up_ms / 1000, NULL) AS transcribe_seconds,
    toUInt32(answered * intDiv(talk_ms, 6000)) AS turns,
    arrayMap(i -> toFloat32(400 + intHash32(number * 8192 + i) % 500 + intHash32(number * 8192 + 4096 + i) % 500), range(intDiv(turns + 1, 2))) AS latencies_ms,
    map('plan', ['free', 'plus', 'pro'][1 + {{random 15}} % 3],
        'segment', ['new', 'returning', 'lapsed'][1 + {{random 16}} % 3],
        'source', ['website', 'referral', 'store', 'advert'][1 + {{random 17}} % 4]) AS labels,
    {{uniform 18}} < 0.01 AS revised,
    answered * (7000 * intDiv(talk_ms + 59999, 60000) + 500 + intDiv(talk_ms * 2, 5)) AS first_cost,
    first_cost + revised * (100 + toInt64({{random 19}} % 2000)) AS last_cost
FROM numbers({{.First}}, {{.Count}})
{{- end}}

{{define "columns" -}}
tenant, started_at, call_id, attempt, answered, direction, answered_by, agent, agent_version, campaign, region, language,
provider, disposition, line, contact, created_at, answered_at, ended_at, timeline_status, timeline_at, talk_seconds,
queue_seconds, post_dial_seconds, ring_seconds, transcribe_seconds, turns, latencies_ms, labels
{{- end}}

{{define "money"}}if({{.}} > 0, toDecimal64({{.}}, 9) / 1000000, NULL), if({{.}} > 0, 'USD', ''){{end}}

{{/* A revised call has its first revision, that revision's retraction, and a second. */}}
{{define "fill callfold" -}}
INSERT INTO facts ({{template "columns"}}, status, revision, sign, cost, currency)
SELECT {{template "columns"}}, outcome, fact.1, fact.2, {{template "money" "if(fact.1 = 2, last_cost, first_cost)"}}
FROM ({{template "calls" .}})
ARRAY JOIN if(revised, [(1, 1), (1, -1), (2, 1)], [(1, 1)]) AS fact
{{- end}}

{{/* The columns, codecs, partitions and order of facts, which are the best that the baseline could have. */}}
{{define "create final" -}}
CREATE TABLE row_versions AS facts ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(started_at) PRIMARY KEY (tenant, started_at) ORDER BY (tenant, started_at, call_id, attempt)
{{- end}}

{{/* A call has a row version for each of its reports. An insert keeps only the last that it holds of each call, so
the others are made only when the versions are dealt out to several Rounds. */}}
{{define "fill final" -}}
INSERT INTO row_versions ({{template "columns"}}, status, revision, cost, currency)
WITH if(answered, 7 + turns, 4) AS reports
SELECT {{template "columns"}},
    multiIf(version >= reports, outcome, version <= 3, timeline_status[version], version + 2 >= reports, 'TRANSCRIBING', 'IN_PROGRESS'),
    version, {{template "money" "multiIf(version > reports, last_cost, version = reports, first_cost, 0)"}}
FROM ({{template "calls" .}})
ARRAY JOIN {{if eq .Rounds 1}}[reports + revised]{{else}}range({{.Round}} + 1, reports + revised + 1, {{.Rounds}}){{end}} AS version
{{- end}}

{{define "busy" -}}
SELECT (SELECT count() FROM system.merges) + (SELECT count() FROM system.view_refreshes WHERE status = 'Running')
{{- end}}

{{/* Takes a finalQuery. */}}
{{define "ask final" -}}
SELECT [{{range $i, $k := .Keys}}{{if $i}}, {{end}}toString({{$k}}){{end}}]::Array(String),
    [{{range $i, $v := .Values}}{{if $i}}, {{end}}ifNull(toFloat64({{$v}}), nan){{end}}]
FROM row_versions FINAL
WHERE status NOT IN ('QUEUED', 'DIALING', 'RINGING', 'IN_PROGRESS'){{range .Where}} AND {{.}}{{end}}
{{if .Keys}}GROUP BY {{range $i, $k := .Keys}}{{if $i}}, {{end}}{{$k}}{{end}}{{end}}
SETTINGS do_not_merge_across_partitions_select_final = 1, optimize_move_to_prewhere_if_final = 1
{{- end}}
