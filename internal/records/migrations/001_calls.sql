-- +goose Up
CREATE TABLE callfold.tenants (
    tenant      text COLLATE "C" PRIMARY KEY,
    -- Hashes the other party's number before it leaves for ClickHouse.
    contact_key bytea NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE callfold.api_keys (
    id         text PRIMARY KEY,
    hash       bytea NOT NULL UNIQUE,
    tenant     text COLLATE "C", -- NULL for a platform key
    scopes     text[] NOT NULL,
    name       text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    revoked_at timestamptz
);

CREATE TABLE callfold.agent_configs (
    tenant text COLLATE "C",
    hash   text COLLATE "C",
    config jsonb NOT NULL,
    PRIMARY KEY (tenant, hash)
);

-- Fixed-width columns come first, which saves padding in every row.
CREATE TABLE callfold.calls (
    month             date NOT NULL, -- of the row's first write; it never changes
    attempt           integer NOT NULL,
    created_at        timestamptz NOT NULL,
    started_at        timestamptz NOT NULL,
    queued_at         timestamptz,
    dialing_at        timestamptz,
    ringing_at        timestamptz,
    answered_at       timestamptz,
    ended_at          timestamptz,
    outcome_at        timestamptz,
    updated_at        timestamptz NOT NULL,
    talk_seconds      double precision,
    billed_seconds    double precision,
    heard_at          timestamptz, -- internal: when the last report came, while the call has no outcome
    change_seq        bigint,      -- internal: orders the change feed, once the call has ended
    revision          integer NOT NULL,
    answered          boolean NOT NULL,
    void              boolean NOT NULL,
    truncated         boolean NOT NULL,
    tenant            text COLLATE "C" NOT NULL,
    call_id           text COLLATE "C" NOT NULL,
    status            text NOT NULL,
    end_reason        text,
    direction         text,
    from_number       text COLLATE "C",
    to_number         text COLLATE "C",
    provider          text,
    provider_call_id  text COLLATE "C",
    parent_call_id    text COLLATE "C",
    agent             text,
    agent_version     text,
    campaign          text,
    region            text,
    language          text,
    answered_by       text,
    disposition       text,
    currency          text,
    agent_config_hash text COLLATE "C",
    cost              numeric,
    recording_url     text,
    summary           text,
    transcript        text,
    costs             jsonb,
    labels            jsonb,
    numbers           jsonb,
    events            jsonb,
    turns             jsonb,
    fold              bytea, -- internal: what is needed to go on folding
    -- The shard lock that every writer takes keeps the first three unique across months.
    PRIMARY KEY (call_id, tenant, attempt, month)
) PARTITION BY RANGE (month);

-- The predicate is always true, and holds for any query that compares started_at. Without it, a plan made
-- while a partition is empty looks calls up by tenant here, and reads all of the tenant's for each one.
CREATE INDEX calls_by_tenant ON callfold.calls (tenant, started_at) WHERE started_at IS NOT NULL;
CREATE INDEX calls_by_start ON callfold.calls (started_at);
CREATE INDEX calls_by_from ON callfold.calls (translate(from_number, '+-(). ', '')) WHERE from_number IS NOT NULL;
CREATE INDEX calls_by_to ON callfold.calls (translate(to_number, '+-(). ', '')) WHERE to_number IS NOT NULL;
-- The planner takes no statistics from a partial index. Without these it expects every number in one call
-- of a hundred, and walks all of a tenant's calls in order of time to find a rare one.
CREATE STATISTICS callfold.calls_from ON (translate(from_number, '+-(). ', '')) FROM callfold.calls;
CREATE STATISTICS callfold.calls_to ON (translate(to_number, '+-(). ', '')) FROM callfold.calls;
CREATE INDEX calls_by_provider_id ON callfold.calls (provider_call_id) WHERE provider_call_id IS NOT NULL;
CREATE INDEX calls_by_parent ON callfold.calls (parent_call_id) WHERE parent_call_id IS NOT NULL;
CREATE INDEX calls_open ON callfold.calls (heard_at) WHERE heard_at IS NOT NULL;
CREATE INDEX calls_by_change ON callfold.calls (change_seq) WHERE change_seq IS NOT NULL;

CREATE SEQUENCE callfold.change_seq;

-- +goose StatementBegin
DO $$
BEGIN
    ALTER TABLE callfold.calls ALTER turns SET COMPRESSION lz4, ALTER transcript SET COMPRESSION lz4,
        ALTER events SET COMPRESSION lz4, ALTER fold SET COMPRESSION lz4;
    ALTER TABLE callfold.agent_configs ALTER config SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- built without lz4: the default is slower, and as correct
END $$;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION callfold.add_month(first_day date) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    part text := 'calls_' || to_char(first_day, 'YYYY_MM');
BEGIN
    -- Not to_regclass, whose cache can miss a table that another process has just made.
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'callfold' AND tablename = part) THEN
        -- Attaching, unlike CREATE ... PARTITION OF, does not block readers and writers.
        EXECUTE format('CREATE TABLE callfold.%I (LIKE callfold.calls INCLUDING COMPRESSION INCLUDING STATISTICS INCLUDING STORAGE)', part);
        EXECUTE format('ALTER TABLE callfold.calls ATTACH PARTITION callfold.%I FOR VALUES FROM (%L) TO (%L)',
            part, first_day, (first_day + interval '1 month')::date);
    END IF;
END $$;
-- +goose StatementEnd

-- Facts on their way to ClickHouse, one row for each transaction that ended or revised calls.
CREATE TABLE callfold.outbox (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    due_at timestamptz NOT NULL, -- when the longest overdue of these writes came due
    facts  integer NOT NULL,
    body   bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);
ALTER TABLE callfold.outbox ALTER body SET STORAGE EXTERNAL; -- it is compressed already

-- The shipment that is under way, if any. Marking its batches instead would write each to the WAL again.
CREATE TABLE callfold.shipment (
    single  boolean PRIMARY KEY DEFAULT true CHECK (single),
    id      uuid NOT NULL,
    try     integer NOT NULL, -- which try may insert; a later one fences off the earlier ones
    batches bigint[] NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 200);

-- The internal columns are left out: a CDC tool has no use for them, and bills for their bytes.
CREATE PUBLICATION callfold FOR TABLE callfold.agent_configs, callfold.calls (
    month, attempt, created_at, started_at, queued_at, dialing_at, ringing_at, answered_at, ended_at, outcome_at,
    updated_at, talk_seconds, billed_seconds, revision, answered, void, truncated, tenant, call_id, status,
    end_reason, direction, from_number, to_number, provider, provider_call_id, parent_call_id, agent,
    agent_version, campaign, region, language, answered_by, disposition, currency, agent_config_hash, cost,
    recording_url, summary, transcript, costs, labels, numbers, events, turns
) WITH (publish_via_partition_root = true);
