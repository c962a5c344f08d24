# Prometheus alert rules. Each has an entry of the same name in docs/runbook.md.
# Gauges describe the shared stores, so every process reports the same value: hence max and min.
groups:
  - name: callfold
    rules:
      - alert: CallfoldRedisDown
        expr: callfold_store_up{store="redis"} == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot reach Redis, so it refuses reports."}
      - alert: CallfoldStoreDown
        expr: callfold_store_up{store!="redis"} == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.instance }} cannot reach {{ $labels.store }}, so a backlog is building."}
      - alert: CallfoldRedisNearlyFull
        expr: min by (job) (callfold_redis_headroom_ratio) < 0.25
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Redis has under a quarter of its memory left. New calls are refused at a tenth."}
      - alert: CallfoldBacklog
        expr: max by (job, stage) (callfold_backlog_age_seconds) > 60
        for: 5m
        labels: {severity: page}
        annotations: {summary: "The {{ $labels.stage }} stage is {{ $value | humanizeDuration }} behind."}
      - alert: CallfoldRejecting
        expr: sum by (job) (rate(callfold_reports_rejected_total[10m])) > 0.01 * sum by (job) (rate(callfold_reports_accepted_total[10m]))
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Over 1% of reports are rejected as invalid."}
      - alert: CallfoldCallsSetAside
        expr: max by (job) (callfold_calls_set_aside) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} calls cannot be stored."}
      - alert: CallfoldViewFailing
        expr: max by (job) (callfold_views_failing) > 0
        for: 30m
        labels: {severity: ticket}
        annotations: {summary: "{{ $value }} views fail to refresh."}
      - alert: CallfoldNotReconciled
        expr: min by (job) (callfold_reconcile_agrees) == 0 or time() - max by (job) (callfold_reconcile_timestamp_seconds) > 86400
        for: 2h
        labels: {severity: ticket}
        annotations: {summary: "ClickHouse has not been shown to agree with PostgreSQL."}
