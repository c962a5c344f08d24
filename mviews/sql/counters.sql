{{/*
What one signed fact adds to the counters, as a list of aliases for SELECT or WITH. ClickHouse analyses the view
that uses it anew for each shipment, so no alias refers to another: each mention would be analysed again.
*/}}
{{define "measures" -}}
    toInt64(sign) AS n_calls,
    sign * (answered OR has(timeline_status, 'RINGING')) AS n_rang,
    sign * (answered OR status IN ('NO_ANSWER', 'BUSY') OR hasAny(timeline_status, ['DIALING', 'RINGING'])) AS n_dialed,
    sign * isNotNull(talk_seconds) AS n_talk,
    sign * ifNull(talk_seconds < 10, 0) AS n_short,
    {{template "micros" "talk_seconds"}} AS sum_talk_us,
    {{template "micros" "billed_seconds"}} AS sum_billed_us,
    sign * isNotNull(queue_seconds) AS n_queue,
    {{template "micros" "queue_seconds"}} AS sum_queue_us,
    sign * isNotNull(post_dial_seconds) AS n_post_dial,
    {{template "micros" "post_dial_seconds"}} AS sum_post_dial_us,
    sign * isNotNull(ring_seconds) AS n_ring,
    {{template "micros" "ring_seconds"}} AS sum_ring_us,
    sign * isNotNull(transcribe_seconds) AS n_transcribe,
    {{template "micros" "transcribe_seconds"}} AS sum_transcribe_us,
    sign * (turns > 0) AS n_with_turns,
    sign * turns AS sum_turns,
    sign * length(latencies_ms) AS n_latencies,
    sign * isNotNull(cost) AS n_cost,
    sign * ifNull(cost, 0) AS sum_cost,
    (arrayWithConstant(isNotNull(talk_seconds), {{template "bin" "ifNull(talk_seconds, 0)"}}),
        arrayWithConstant(isNotNull(talk_seconds), sign)) AS talk_bins,
    (arrayMap(ms -> {{template "bin" "ms"}}, latencies_ms), arrayWithConstant(length(latencies_ms), sign)) AS latency_bins
{{- end}}

{{define "micros"}}sign * toInt64(round(ifNull({{.}}, 0) * 1e6)){{end}}

{{/* A histogram bin is a Float32 rounded to 6 bits of mantissa: within 0.8%, and exact for whole numbers to 128. */}}
{{define "bin"}}toUInt16(bitShiftRight(reinterpretAsUInt32(toFloat32(abs({{.}}))) + 65536, 17)){{end}}

{{/* Turns signed facts into rows of the table counters, in the order of its columns. Takes a table of facts and its WHERE. */}}
{{define "counters" -}}
SELECT
    detailed, daily, tenant, day,
    if(detailed, m.campaign, '') AS campaign,
    if(detailed, m.agent, '') AS agent,
    if(detailed, m.language, '') AS language,
    if(detailed, m.region, '') AS region,
    status, answered, answered_by, direction, currency,
    if(daily, toStartOfDay(quarter), quarter) AS bucket,
    sum(m.n_calls) AS n_calls,
    sum(m.n_dialed) AS n_dialed,
    sum(m.n_rang) AS n_rang,
    sum(m.n_talk) AS n_talk,
    sum(m.n_short) AS n_short,
    sum(m.sum_talk_us) AS sum_talk_us,
    sum(m.sum_billed_us) AS sum_billed_us,
    sum(m.n_queue) AS n_queue,
    sum(m.sum_queue_us) AS sum_queue_us,
    sum(m.n_post_dial) AS n_post_dial,
    sum(m.sum_post_dial_us) AS sum_post_dial_us,
    sum(m.n_ring) AS n_ring,
    sum(m.sum_ring_us) AS sum_ring_us,
    sum(m.n_transcribe) AS n_transcribe,
    sum(m.sum_transcribe_us) AS sum_transcribe_us,
    sum(m.n_with_turns) AS n_with_turns,
    sum(m.sum_turns) AS sum_turns,
    sum(m.n_latencies) AS n_latencies,
    sum(m.n_cost) AS n_cost,
    sum(m.sum_cost) AS sum_cost,
    sumMap(m.talk_bins) AS talk_bins,
    sumMap(m.latency_bins) AS latency_bins
FROM (
    SELECT tenant, toDate(started_at) AS day, {{template "bucket"}} AS quarter,
    campaign, agent, language, region, status, answered, answered_by, direction, currency,
    {{template "measures"}}
    FROM {{.}}
) AS m
ARRAY JOIN [false, false, true, true] AS detailed, [false, true, false, true] AS daily
GROUP BY ALL
{{- end}}

{{define "bucket"}}toStartOfFifteenMinutes(toDateTime(started_at, 'UTC')){{end}}
