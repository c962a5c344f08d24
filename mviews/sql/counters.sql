{{/* What one signed fact adds to the counters. The argument is a table or subquery of facts. */}}
{{define "measures" -}}
SELECT *,
    toInt64(sign) AS n_calls,
    n_calls * (answered OR has(timeline_status, 'RINGING')) AS n_rang,
    n_calls * (n_rang != 0 OR status IN ('NO_ANSWER', 'BUSY') OR has(timeline_status, 'DIALING')) AS n_dialed,
    n_calls * isNotNull(talk_seconds) AS n_talk,
    n_calls * ifNull(talk_seconds < 10, 0) AS n_short,
    {{template "micros" "talk_seconds"}} AS sum_talk_us,
    {{template "micros" "billed_seconds"}} AS sum_billed_us,
    n_calls * isNotNull(queue_seconds) AS n_queue,
    toInt128({{template "micros" "queue_seconds"}}) AS sum_queue_us,
    n_calls * isNotNull(post_dial_seconds) AS n_post_dial,
    toInt128({{template "micros" "post_dial_seconds"}}) AS sum_post_dial_us,
    n_calls * isNotNull(ring_seconds) AS n_ring,
    toInt128({{template "micros" "ring_seconds"}}) AS sum_ring_us,
    n_calls * isNotNull(transcribe_seconds) AS n_transcribe,
    toInt128({{template "micros" "transcribe_seconds"}}) AS sum_transcribe_us,
    n_calls * (turns > 0) AS n_with_turns,
    n_calls * turns AS sum_turns,
    n_calls * toInt64(length(latencies_ms)) AS n_latencies,
    n_calls * isNotNull(cost) AS n_cost,
    ifNull(cost, 0) * sign AS sum_cost,
    (arrayResize([{{template "bin" "ifNull(talk_seconds, 0)"}}], isNotNull(talk_seconds)),
        arrayWithConstant(isNotNull(talk_seconds), n_calls)) AS talk_bins,
    (arrayMap(ms -> {{template "bin" "ms"}}, latencies_ms),
        arrayWithConstant(length(latencies_ms), n_calls)) AS latency_bins
FROM {{.}}
{{- end}}

{{define "micros"}}n_calls * toInt64(round(ifNull({{.}}, 0) * 1e6)){{end}}

{{/* A histogram bin is a Float32 rounded to 6 bits of mantissa: within 0.8%, and exact for whole numbers to 128. */}}
{{define "bin"}}toUInt16(bitShiftRight(reinterpretAsUInt32(toFloat32(abs({{.}}))) + 65536, 17)){{end}}

{{/* Turns signed facts into rows of the table counters, in the order of its columns. The argument is as for measures. */}}
{{define "counters" -}}
SELECT
    rollup >= 2 AS detailed,
    rollup % 2 = 1 AS daily,
    tenant,
    toDate(started_at) AS day,
    if(detailed, m.agent, '') AS agent,
    if(detailed, m.campaign, '') AS campaign,
    if(detailed, m.language, '') AS language,
    if(detailed, m.region, '') AS region,
    if(detailed, m.agent_version, '') AS agent_version,
    if(detailed, m.provider, '') AS provider,
    if(detailed, m.disposition, '') AS disposition,
    status, answered, answered_by, direction, currency,
    if(daily, toDateTime(day, 'UTC'), toStartOfFifteenMinutes(toDateTime(started_at, 'UTC'))) AS bucket,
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
FROM ({{template "measures" .}}) AS m
ARRAY JOIN [0, 1, 2, 3] AS rollup
GROUP BY ALL
{{- end}}
