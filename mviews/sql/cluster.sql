{{/* The addresses of each shard's replicas, for the cluster that is bound to it. */}}
{{define "list shards" -}}
SELECT groupArray(concat(if(position(host_name, ':') > 0, concat('[', host_name, ']'), host_name), ':', toString(port))) AS replicas
FROM system.clusters WHERE cluster = ? GROUP BY shard_num ORDER BY shard_num
{{- end}}
