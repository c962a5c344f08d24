-- One row for each revision of an ended call, and an exact copy with sign -1 once it is replaced.
CREATE TABLE IF NOT EXISTS {{.Local "facts"}} (
    tenant LowCardinality(String),
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    call_id String CODEC(ZSTD(1)),
    attempt UInt32 CODEC(T64, LZ4),
    revision UInt32 CODEC(T64, LZ4),
    sign Int8,
    shipment UUID,
    status LowCardinality(String),
    answered Bool,
    direction LowCardinality(String),
    answered_by LowCardinality(String),
    agent LowCardinality(String),
    agent_version LowCardinality(String),
    campaign LowCardinality(String),
    region LowCardinality(String),
    language LowCardinality(String),
    provider LowCardinality(String),
    disposition LowCardinality(String),
    end_reason LowCardinality(String),
    currency LowCardinality(String),
    line LowCardinality(String),
    parent_call_id String CODEC(ZSTD(1)),
    contact UInt64 CODEC(NONE),
    created_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    answered_at Nullable(DateTime64(6, 'UTC')) CODEC(ZSTD(1)),
    ended_at Nullable(DateTime64(6, 'UTC')) CODEC(Delta, ZSTD(1)),
    timeline_status Array(LowCardinality(String)),
    timeline_at Array(DateTime64(6, 'UTC')) CODEC(Delta, ZSTD(1)),
    talk_seconds Nullable(Float64),
    billed_seconds Nullable(Float64),
    queue_seconds Nullable(Float64),
    post_dial_seconds Nullable(Float64),
    ring_seconds Nullable(Float64),
    transcribe_seconds Nullable(Float64),
    cost Nullable(Decimal(38, 9)),
    turns UInt32 CODEC(T64, LZ4),
    latencies_ms Array(Float32),
    labels Map(LowCardinality(String), String),
    numbers Map(LowCardinality(String), Float64)
)
ENGINE = {{.Engine "VersionedCollapsingMergeTree" "sign" "revision"}}
PARTITION BY toYYYYMM(started_at)
PRIMARY KEY (tenant, started_at)
ORDER BY (tenant, started_at, call_id, attempt)
SETTINGS {{.Deduplication}}, {{template "cheap merges"}};

-- Every fact is added to four rollups: by 15 minutes and by UTC day (daily), each with and without
-- campaign, agent, language and region (detailed). They share a table so that a shipment makes one
-- part. A reader must pick one rollup for each stretch of time, or it counts calls four times.
-- Queries read short runs of many columns, so granules and compressed blocks are small.
CREATE TABLE IF NOT EXISTS {{.Local "counters"}} (
    detailed Bool,
    daily Bool,
    tenant LowCardinality(String),
    day Date,
    campaign LowCardinality(String),
    agent LowCardinality(String),
    language LowCardinality(String),
    region LowCardinality(String),
    status LowCardinality(String),
    answered Bool,
    answered_by LowCardinality(String),
    direction LowCardinality(String),
    currency LowCardinality(String),
    bucket DateTime('UTC'),
    n_calls SimpleAggregateFunction(sum, Int64),
    n_dialed SimpleAggregateFunction(sum, Int64),
    n_rang SimpleAggregateFunction(sum, Int64),
    n_talk SimpleAggregateFunction(sum, Int64),
    n_short SimpleAggregateFunction(sum, Int64),
    sum_talk_us SimpleAggregateFunction(sum, Int64),
    sum_billed_us SimpleAggregateFunction(sum, Int64),
    n_queue SimpleAggregateFunction(sum, Int64),
    sum_queue_us SimpleAggregateFunction(sum, Int64),
    n_post_dial SimpleAggregateFunction(sum, Int64),
    sum_post_dial_us SimpleAggregateFunction(sum, Int64),
    n_ring SimpleAggregateFunction(sum, Int64),
    sum_ring_us SimpleAggregateFunction(sum, Int64),
    n_transcribe SimpleAggregateFunction(sum, Int64),
    sum_transcribe_us SimpleAggregateFunction(sum, Int64),
    n_with_turns SimpleAggregateFunction(sum, Int64),
    sum_turns SimpleAggregateFunction(sum, Int64),
    n_latencies SimpleAggregateFunction(sum, Int64),
    n_cost SimpleAggregateFunction(sum, Int64),
    sum_cost SimpleAggregateFunction(sum, Decimal(38, 9)),
    talk_bins SimpleAggregateFunction(sumMap, Tuple(Array(UInt16), Array(Int64))),
    latency_bins SimpleAggregateFunction(sumMap, Tuple(Array(UInt16), Array(Int64)))
)
ENGINE = {{.Engine "AggregatingMergeTree"}}
PARTITION BY toYYYYMM(day)
PRIMARY KEY (detailed, daily, tenant, day, campaign, agent, language, region)
ORDER BY (detailed, daily, tenant, day, campaign, agent, language, region,
    status, answered, answered_by, direction, currency, bucket)
SETTINGS index_granularity = 1024, min_compress_block_size = 8192, max_compress_block_size = 65536,
    {{.Deduplication}}, {{template "cheap merges"}};

-- A repair puts back facts that may have been counted already. It marks them with this shipment.
CREATE MATERIALIZED VIEW IF NOT EXISTS {{.Table "count_facts"}} TO {{.Local "counters"}} AS
{{template "counters" print (.Local "facts") " WHERE shipment != 'ffffffff-ffff-ffff-ffff-ffffffffffff'"}};
{{if .Cluster}}
-- All facts of a call go to one shard, which collapses and counts them.
CREATE TABLE IF NOT EXISTS {{.Table "facts"}} AS {{.Local "facts"}} ENGINE = {{.Distributed "facts" "cityHash64(tenant, call_id)"}};

CREATE TABLE IF NOT EXISTS {{.Table "counters"}} AS {{.Local "counters"}} ENGINE = {{.Distributed "counters" "cityHash64(tenant)"}};
{{end}}
-- Each row says: by noted_at, every write that was due before as_of had been shipped. A refreshable
-- view copies the latest as_of, which keeps its age honest while a backlog builds.
CREATE TABLE IF NOT EXISTS {{.Table "watermarks"}} (
    as_of DateTime64(6, 'UTC'),
    noted_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = {{.Engine "ReplacingMergeTree" "as_of"}}
ORDER BY tuple();
