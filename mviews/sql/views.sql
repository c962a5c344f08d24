{{/* Takes a viewDDL. Everything that follows the view's name, which is a hash of this text. */}}
{{define "view" -}}
REFRESH EVERY {{.Every}} SECOND{{if .Offset}} OFFSET {{.Offset}} SECOND{{end}}
ENGINE = {{.Engine "MergeTree"}} ORDER BY (daily, tenant, bucket) SETTINGS index_granularity = 1024
AS WITH (SELECT max(as_of) FROM {{.Table "watermarks"}}) AS watermark
SELECT daily, tenant, period AS bucket, {{range .View.Keys}}{{.}}, {{end}}total AS n_calls,
    COLUMNS('^state_'), assumeNotNull(watermark) AS as_of
FROM (
    WITH {{template "fact aliases"}}
    SELECT daily, tenant, if(daily, toStartOfDay(bucket), bucket) AS period,
        sum(n_calls) AS total, {{join .View.Aggregates ", "}}
    FROM {{.Table "facts"}}{{if .View.Current}} FINAL{{end}}
    ARRAY JOIN [false{{if .View.Daily}}, true{{end}}] AS daily
    WHERE {{.Where}}{{if .View.Current}} AND sign > 0{{end}}
    GROUP BY ALL
)
SETTINGS max_threads = 1, priority = 10, max_execution_time = {{.Seconds}}, max_memory_usage = {{.Memory}},
    max_bytes_before_external_group_by = {{.Spill}}, do_not_merge_across_partitions_select_final = 1
{{- end}}

{{/* Takes a reportDDL. A stable name for a built-in view, with finished values by UTC day. */}}
{{define "report" -}}
CREATE OR REPLACE VIEW {{.Name}} AS
SELECT tenant, toDate(bucket) AS day, {{range .View.By}}{{.}}, {{end}}{{join .View.Finished ", "}}, min(v.as_of) AS as_of
FROM {{.Target}} AS v WHERE daily = {{.View.Daily}}
GROUP BY ALL
{{- end}}

{{define "list views" -}}
SELECT t.name, t.comment, t.create_table_query, toString(r.status), r.last_success_time, r.last_success_duration_ms, r.next_refresh_time, r.exception
FROM (SELECT * FROM system.tables WHERE database = currentDatabase() AND match(name, '^(view_[0-9a-f]{16}_[0-9a-f]{16}$|report_)')) AS t
LEFT JOIN (SELECT * FROM system.view_refreshes WHERE database = currentDatabase()) AS r ON r.view = t.name
ORDER BY t.name
{{- end}}
