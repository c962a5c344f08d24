SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA callfold;
CREATE FUNCTION callfold.add_month(first_day date) RETURNS void
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION callfold.call_hash(tenant text, call_id text, attempt integer) RETURNS uuid
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN (encode(substr(sha256(convert_to(((((((attempt)::text || ':'::text) || (octet_length(tenant))::text) || ':'::text) || tenant) || call_id), 'UTF8'::name)), 1, 16), 'hex'::text))::uuid;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE callfold.agent_configs (
    tenant text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    config jsonb NOT NULL
);
ALTER TABLE ONLY callfold.agent_configs ALTER COLUMN config SET COMPRESSION lz4;
CREATE TABLE callfold.api_keys (
    id text NOT NULL,
    hash bytea NOT NULL,
    tenant text COLLATE pg_catalog."C",
    scopes text[] NOT NULL,
    name text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone
);
CREATE TABLE callfold.bi_logins (
    username text NOT NULL,
    hash bytea NOT NULL,
    tenant text COLLATE pg_catalog."C",
    costs boolean NOT NULL,
    name text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone,
    present boolean,
    CONSTRAINT bi_logins_username_check CHECK ((username ~ '^bi_[a-z0-9]+$'::text))
);
CREATE TABLE callfold.calls (
    month date NOT NULL,
    attempt integer NOT NULL,
    created_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone NOT NULL,
    queued_at timestamp with time zone,
    dialing_at timestamp with time zone,
    ringing_at timestamp with time zone,
    answered_at timestamp with time zone,
    ended_at timestamp with time zone,
    outcome_at timestamp with time zone,
    updated_at timestamp with time zone NOT NULL,
    talk_seconds double precision,
    billed_seconds double precision,
    heard_at timestamp with time zone,
    change_seq bigint,
    revision integer NOT NULL,
    answered boolean NOT NULL,
    void boolean NOT NULL,
    truncated boolean NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    call_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    end_reason text,
    direction text,
    from_number text COLLATE pg_catalog."C",
    to_number text COLLATE pg_catalog."C",
    provider text,
    provider_call_id text COLLATE pg_catalog."C",
    parent_call_id text COLLATE pg_catalog."C",
    agent text,
    agent_version text,
    campaign text,
    region text,
    language text,
    answered_by text,
    disposition text,
    currency text,
    agent_config_hash text COLLATE pg_catalog."C",
    cost numeric,
    recording_url text,
    summary text,
    transcript text,
    costs jsonb,
    labels jsonb,
    numbers jsonb,
    events jsonb,
    turns jsonb,
    fold bytea
)
PARTITION BY RANGE (month);
ALTER TABLE ONLY callfold.calls ALTER COLUMN transcript SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls ALTER COLUMN events SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls ALTER COLUMN turns SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls ALTER COLUMN fold SET COMPRESSION lz4;
CREATE TABLE callfold.calls_2027_01 (
    month date NOT NULL,
    attempt integer NOT NULL,
    created_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone NOT NULL,
    queued_at timestamp with time zone,
    dialing_at timestamp with time zone,
    ringing_at timestamp with time zone,
    answered_at timestamp with time zone,
    ended_at timestamp with time zone,
    outcome_at timestamp with time zone,
    updated_at timestamp with time zone NOT NULL,
    talk_seconds double precision,
    billed_seconds double precision,
    heard_at timestamp with time zone,
    change_seq bigint,
    revision integer NOT NULL,
    answered boolean NOT NULL,
    void boolean NOT NULL,
    truncated boolean NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    call_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    end_reason text,
    direction text,
    from_number text COLLATE pg_catalog."C",
    to_number text COLLATE pg_catalog."C",
    provider text,
    provider_call_id text COLLATE pg_catalog."C",
    parent_call_id text COLLATE pg_catalog."C",
    agent text,
    agent_version text,
    campaign text,
    region text,
    language text,
    answered_by text,
    disposition text,
    currency text,
    agent_config_hash text COLLATE pg_catalog."C",
    cost numeric,
    recording_url text,
    summary text,
    transcript text,
    costs jsonb,
    labels jsonb,
    numbers jsonb,
    events jsonb,
    turns jsonb,
    fold bytea
);
ALTER TABLE ONLY callfold.calls_2027_01 ALTER COLUMN transcript SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls_2027_01 ALTER COLUMN events SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls_2027_01 ALTER COLUMN turns SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls_2027_01 ALTER COLUMN fold SET COMPRESSION lz4;
CREATE TABLE callfold.calls_2027_02 (
    month date NOT NULL,
    attempt integer NOT NULL,
    created_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone NOT NULL,
    queued_at timestamp with time zone,
    dialing_at timestamp with time zone,
    ringing_at timestamp with time zone,
    answered_at timestamp with time zone,
    ended_at timestamp with time zone,
    outcome_at timestamp with time zone,
    updated_at timestamp with time zone NOT NULL,
    talk_seconds double precision,
    billed_seconds double precision,
    heard_at timestamp with time zone,
    change_seq bigint,
    revision integer NOT NULL,
    answered boolean NOT NULL,
    void boolean NOT NULL,
    truncated boolean NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    call_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    end_reason text,
    direction text,
    from_number text COLLATE pg_catalog."C",
    to_number text COLLATE pg_catalog."C",
    provider text,
    provider_call_id text COLLATE pg_catalog."C",
    parent_call_id text COLLATE pg_catalog."C",
    agent text,
    agent_version text,
    campaign text,
    region text,
    language text,
    answered_by text,
    disposition text,
    currency text,
    agent_config_hash text COLLATE pg_catalog."C",
    cost numeric,
    recording_url text,
    summary text,
    transcript text,
    costs jsonb,
    labels jsonb,
    numbers jsonb,
    events jsonb,
    turns jsonb,
    fold bytea
);
ALTER TABLE ONLY callfold.calls_2027_02 ALTER COLUMN transcript SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls_2027_02 ALTER COLUMN events SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls_2027_02 ALTER COLUMN turns SET COMPRESSION lz4;
ALTER TABLE ONLY callfold.calls_2027_02 ALTER COLUMN fold SET COMPRESSION lz4;
CREATE SEQUENCE callfold.change_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE callfold.erasures (
    tenant text NOT NULL COLLATE pg_catalog."C",
    contact bigint NOT NULL,
    alias bigint NOT NULL,
    call_ids text[] DEFAULT '{}'::text[] NOT NULL,
    attempts integer[] DEFAULT '{}'::integer[] NOT NULL
);
CREATE TABLE callfold.imported_batches (
    run bytea NOT NULL,
    batch bigint NOT NULL,
    noted_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE callfold.metrics (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    definition jsonb NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE callfold.migrations (
    id integer NOT NULL,
    version_id bigint NOT NULL,
    is_applied boolean NOT NULL,
    tstamp timestamp without time zone DEFAULT now() NOT NULL
);
ALTER TABLE callfold.migrations ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME callfold.migrations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE callfold.outbox (
    id bigint NOT NULL,
    due_at timestamp with time zone NOT NULL,
    facts integer NOT NULL,
    body bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='200');
ALTER TABLE ONLY callfold.outbox ALTER COLUMN body SET STORAGE EXTERNAL;
ALTER TABLE callfold.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME callfold.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE callfold.retired_calls (
    hash uuid NOT NULL,
    started_at timestamp with time zone NOT NULL,
    month date NOT NULL,
    counted boolean NOT NULL,
    revived boolean DEFAULT false NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE callfold.retired_months (
    month date NOT NULL,
    dropped_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE callfold.shipment (
    single boolean DEFAULT true NOT NULL,
    id uuid NOT NULL,
    try integer NOT NULL,
    batches bigint[] NOT NULL,
    CONSTRAINT shipment_single_check CHECK (single)
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='200');
CREATE TABLE callfold.tenants (
    tenant text NOT NULL COLLATE pg_catalog."C",
    contact_key bytea NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE callfold.upkeep (
    single boolean DEFAULT true NOT NULL,
    expired_before timestamp with time zone,
    rebuilt_until timestamp with time zone,
    carried_days date[],
    last_check jsonb,
    next_check_at timestamp with time zone,
    CONSTRAINT upkeep_single_check CHECK (single)
);
CREATE TABLE callfold.webhooks (
    id text NOT NULL,
    token_hash bytea NOT NULL,
    sealed_secret bytea NOT NULL,
    provider text NOT NULL,
    tenant text COLLATE pg_catalog."C",
    public_url text NOT NULL,
    zone text NOT NULL,
    currency text NOT NULL,
    labels jsonb,
    hangup_only boolean NOT NULL,
    expires_at timestamp with time zone,
    created_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone
);
ALTER TABLE ONLY callfold.calls ATTACH PARTITION callfold.calls_2027_01 FOR VALUES FROM ('2027-01-01') TO ('2027-02-01');
ALTER TABLE ONLY callfold.calls ATTACH PARTITION callfold.calls_2027_02 FOR VALUES FROM ('2027-02-01') TO ('2027-03-01');
INSERT INTO callfold.agent_configs VALUES ('default', 'e789d5b36215025e6c76f5bf0bf0f2d7', '{"tools": [{"n": 1000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000}, null], "prompt": "Be brief."}');
INSERT INTO callfold.api_keys VALUES ('5kqvn26n32', '\x02a85ddea2c766f10bfb3a577ed1e8c335c7fa91872a4582052feb8b3aea824e', 'default', '{admin,costs,metrics,read,report}', '', '2027-01-02 13:59:43.626978+00', NULL, NULL);
INSERT INTO callfold.api_keys VALUES ('552btlcrbt', '\xe19d7fbe090a4b711f0e78f2dc6c29dc3cb4c8abe3871c007db9a9ab8914ea49', NULL, '{admin,costs,metrics,read,report}', '', '2027-01-02 13:59:43.630362+00', NULL, NULL);
INSERT INTO callfold.calls_2027_01 VALUES ('2027-01-01', 1, '2026-03-02 10:00:00+00', '2026-03-02 09:59:47.5+00', NULL, NULL, NULL, NULL, '2026-03-02 10:00:00+00', '2026-03-02 10:00:00+00', '2027-01-02 13:59:43.638144+00', 12.5, 60, NULL, 1, 1, true, false, false, 'default', 'counted', 'COMPLETED', 'hangup', 'OUTBOUND', '+1 555 0100', '+91 90000-00001', 'carrier', 'p1', 'c0', 'billing', 'v2', 'dues', 'IN-KA', 'kn', 'HUMAN', 'paid', 'INR', 'e789d5b36215025e6c76f5bf0bf0f2d7', 0.25, 'https://example.com/r.mp3', 'Paid in full.', 'agent: ನಮಸ್ಕಾರ', '{"llm": "0.01"}', '{"plan": "gold"}', '{"amount": -0.0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000015}', '[{"at": "2026-03-02T09:59:55Z", "kind": "tool", "text": "lookup"}]', '[{"at": "2026-03-02T09:59:50.000001Z", "role": "agent", "text": "ನಮಸ್ಕಾರ", "index": 0, "llm_ms": 400, "stt_ms": 0, "tts_ms": 90, "latency_ms": 640.5}]', '\x010080a0f9e5f481a606003c1300064c07a612dcc0746f6f6c006c6f6f6b757001010000060101020201010308c0290000000000000408c04e0000000000000504302e323546090100505152535455565758595a5b5c5d5e5f38036f6c64007804706c616e3906616d6f756e74087e4fed682dc5497c3a036c6c6d08302e303120494e527b02000000');
INSERT INTO callfold.calls_2027_01 VALUES ('2027-01-01', 1, '2026-03-02 10:00:00+00', '2026-03-02 10:00:00+00', NULL, NULL, NULL, '2026-03-02 10:00:00+00', NULL, NULL, '2027-01-02 13:59:43.638144+00', 12.5, 60, '2027-01-02 13:59:43.633784+00', NULL, 1, true, false, false, 'default', 'checkpointed', 'IN_PROGRESS', 'hangup', 'OUTBOUND', '+1 555 0100', '+91 90000-00001', 'carrier', 'p1', 'c0', 'billing', 'v2', 'dues', 'IN-KA', 'kn', 'HUMAN', 'paid', 'INR', 'e789d5b36215025e6c76f5bf0bf0f2d7', 0.25, 'https://example.com/r.mp3', 'Paid in full.', NULL, '{"llm": "0.01"}', '{"plan": "gold"}', '{"amount": -0.0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000015}', '[{"at": "2026-03-02T09:59:55Z", "kind": "tool", "text": "lookup"}]', NULL, '\x010080a0f9e5f481a606003c1300064c07a612dcc0746f6f6c006c6f6f6b757001010000040101020201010308c0290000000000000408c04e0000000000000504302e323546090100505152535455565758595a5b5c5d5e1f1c6167656e743a20e0b2a8e0b2aee0b2b8e0b38de0b295e0b2bee0b2b038036f6c64007804706c616e3906616d6f756e74087e4fed682dc5497c3a036c6c6d08302e303120494e523b02000045e0b2a8e0b2aee0b2b8e0b38de0b295e0b2bee0b2b0006167656e74000fc0840400000000008000000000000000c079000000000000c05680000000000000064c07a5c6918100');
INSERT INTO callfold.calls_2027_01 VALUES ('2027-01-01', 1, '2026-03-02 10:00:00+00', '2026-03-02 09:59:47.5+00', NULL, NULL, NULL, NULL, '2026-03-02 10:00:00+00', '2026-03-02 10:00:00+00', '2027-01-02 13:59:43.812043+00', 12.5, 60, NULL, 3, 1, true, false, false, 'default', 'in the outbox', 'COMPLETED', 'hangup', 'OUTBOUND', '+1 555 0100', '+91 90000-00001', 'carrier', 'p1', 'c0', 'billing', 'v2', 'dues', 'IN-KA', 'kn', 'HUMAN', 'paid', 'INR', 'e789d5b36215025e6c76f5bf0bf0f2d7', 0.25, 'https://example.com/r.mp3', 'Paid in full.', 'agent: ನಮಸ್ಕಾರ', '{"llm": "0.01"}', '{"plan": "gold"}', '{"amount": -0.0000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000015}', '[{"at": "2026-03-02T09:59:55Z", "kind": "tool", "text": "lookup"}]', '[{"at": "2026-03-02T09:59:50.000001Z", "role": "agent", "text": "ನಮಸ್ಕಾರ", "index": 0, "llm_ms": 400, "stt_ms": 0, "tts_ms": 90, "latency_ms": 640.5}]', '\x010080a0f9e5f481a606003c1300064c07a612dcc0746f6f6c006c6f6f6b757001010000060101020201010308c0290000000000000408c04e0000000000000504302e323546090100505152535455565758595a5b5c5d5e5f38036f6c64007804706c616e3906616d6f756e74087e4fed682dc5497c3a036c6c6d08302e303120494e527b02000000');
INSERT INTO callfold.migrations VALUES (1, 0, true, '2027-01-02 13:59:43.586341');
INSERT INTO callfold.migrations VALUES (2, 1, true, '2027-01-02 13:59:43.591013');
INSERT INTO callfold.migrations VALUES (3, 2, true, '2027-01-02 13:59:43.606576');
INSERT INTO callfold.migrations VALUES (4, 3, true, '2027-01-02 13:59:43.608619');
INSERT INTO callfold.migrations VALUES (5, 4, true, '2027-01-02 13:59:43.610684');
INSERT INTO callfold.migrations VALUES (6, 5, true, '2027-01-02 13:59:43.616862');
INSERT INTO callfold.migrations VALUES (7, 6, true, '2027-01-02 13:59:43.620484');
INSERT INTO callfold.outbox OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-02 13:59:43.789+00', 1, '\x0128b52ffd0400a907001d01eacc946e265a9bde000000010b2b3120353535203031303044202000d5010a0d696e20746865206f7574626f7810011a0764656661756c742806320668616e6775703802520763617272696572620263306a0762696c6c696e67720276327a0464756573820105494e2d4b418a01026b6e9001019a010470616964b1010000000000002940b9010000000000004e40c20104302e3235d20103494e52fa010c0a04706c616e1204676f6c648202110a06616d6f756e741183b63ad29712b081a80201b2020608a0bf95cd06ba020c0893bf95cd061080cab5ee01ca020608a0bf95cd06d00201da020a0806120608a0bf95cd061b23100c');
INSERT INTO callfold.tenants VALUES ('default', '\x4ed1a2aad3854a7e9c3a974f7883981e2b1a6b95563a4d47bc0c070735adaeaf', '2027-01-02 13:59:43.663296+00');
INSERT INTO callfold.upkeep VALUES (true, NULL, NULL, NULL, NULL, NULL);
SELECT pg_catalog.setval('callfold.change_seq', 3, true);
SELECT pg_catalog.setval('callfold.migrations_id_seq', 7, true);
SELECT pg_catalog.setval('callfold.outbox_id_seq', 2, true);
ALTER TABLE ONLY callfold.agent_configs
    ADD CONSTRAINT agent_configs_pkey PRIMARY KEY (tenant, hash);
ALTER TABLE ONLY callfold.api_keys
    ADD CONSTRAINT api_keys_hash_key UNIQUE (hash);
ALTER TABLE ONLY callfold.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY callfold.bi_logins
    ADD CONSTRAINT bi_logins_pkey PRIMARY KEY (username);
ALTER TABLE ONLY callfold.calls
    ADD CONSTRAINT calls_pkey PRIMARY KEY (call_id, tenant, attempt, month);
ALTER TABLE ONLY callfold.calls_2027_01
    ADD CONSTRAINT calls_2027_01_pkey PRIMARY KEY (call_id, tenant, attempt, month);
ALTER TABLE ONLY callfold.calls_2027_02
    ADD CONSTRAINT calls_2027_02_pkey PRIMARY KEY (call_id, tenant, attempt, month);
ALTER TABLE ONLY callfold.erasures
    ADD CONSTRAINT erasures_pkey PRIMARY KEY (tenant, contact);
ALTER TABLE ONLY callfold.imported_batches
    ADD CONSTRAINT imported_batches_pkey PRIMARY KEY (run, batch);
ALTER TABLE ONLY callfold.metrics
    ADD CONSTRAINT metrics_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY callfold.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY callfold.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY callfold.retired_calls
    ADD CONSTRAINT retired_calls_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY callfold.retired_months
    ADD CONSTRAINT retired_months_pkey PRIMARY KEY (month);
ALTER TABLE ONLY callfold.shipment
    ADD CONSTRAINT shipment_pkey PRIMARY KEY (single);
ALTER TABLE ONLY callfold.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY callfold.upkeep
    ADD CONSTRAINT upkeep_pkey PRIMARY KEY (single);
ALTER TABLE ONLY callfold.webhooks
    ADD CONSTRAINT webhooks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY callfold.webhooks
    ADD CONSTRAINT webhooks_token_hash_key UNIQUE (token_hash);
CREATE INDEX calls_by_change ON ONLY callfold.calls USING btree (change_seq) WHERE (change_seq IS NOT NULL);
CREATE INDEX calls_2027_01_change_seq_idx ON callfold.calls_2027_01 USING btree (change_seq) WHERE (change_seq IS NOT NULL);
CREATE INDEX calls_open ON ONLY callfold.calls USING btree (heard_at) WHERE (heard_at IS NOT NULL);
CREATE INDEX calls_2027_01_heard_at_idx ON callfold.calls_2027_01 USING btree (heard_at) WHERE (heard_at IS NOT NULL);
CREATE INDEX calls_by_parent ON ONLY callfold.calls USING btree (parent_call_id) WHERE (parent_call_id IS NOT NULL);
CREATE INDEX calls_2027_01_parent_call_id_idx ON callfold.calls_2027_01 USING btree (parent_call_id) WHERE (parent_call_id IS NOT NULL);
CREATE INDEX calls_by_provider_id ON ONLY callfold.calls USING btree (provider_call_id) WHERE (provider_call_id IS NOT NULL);
CREATE INDEX calls_2027_01_provider_call_id_idx ON callfold.calls_2027_01 USING btree (provider_call_id) WHERE (provider_call_id IS NOT NULL);
CREATE INDEX calls_by_start ON ONLY callfold.calls USING btree (started_at);
CREATE INDEX calls_2027_01_started_at_idx ON callfold.calls_2027_01 USING btree (started_at);
CREATE INDEX calls_by_tenant ON ONLY callfold.calls USING btree (tenant, started_at) WHERE (started_at IS NOT NULL);
CREATE INDEX calls_2027_01_tenant_started_at_idx ON callfold.calls_2027_01 USING btree (tenant, started_at) WHERE (started_at IS NOT NULL);
CREATE INDEX calls_by_from ON ONLY callfold.calls USING btree (translate(from_number, '+-(). '::text, ''::text)) WHERE (from_number IS NOT NULL);
CREATE INDEX calls_2027_01_translate_idx ON callfold.calls_2027_01 USING btree (translate(from_number, '+-(). '::text, ''::text)) WHERE (from_number IS NOT NULL);
CREATE INDEX calls_by_to ON ONLY callfold.calls USING btree (translate(to_number, '+-(). '::text, ''::text)) WHERE (to_number IS NOT NULL);
CREATE INDEX calls_2027_01_translate_idx1 ON callfold.calls_2027_01 USING btree (translate(to_number, '+-(). '::text, ''::text)) WHERE (to_number IS NOT NULL);
CREATE INDEX calls_2027_02_change_seq_idx ON callfold.calls_2027_02 USING btree (change_seq) WHERE (change_seq IS NOT NULL);
CREATE INDEX calls_2027_02_heard_at_idx ON callfold.calls_2027_02 USING btree (heard_at) WHERE (heard_at IS NOT NULL);
CREATE INDEX calls_2027_02_parent_call_id_idx ON callfold.calls_2027_02 USING btree (parent_call_id) WHERE (parent_call_id IS NOT NULL);
CREATE INDEX calls_2027_02_provider_call_id_idx ON callfold.calls_2027_02 USING btree (provider_call_id) WHERE (provider_call_id IS NOT NULL);
CREATE INDEX calls_2027_02_started_at_idx ON callfold.calls_2027_02 USING btree (started_at);
CREATE INDEX calls_2027_02_tenant_started_at_idx ON callfold.calls_2027_02 USING btree (tenant, started_at) WHERE (started_at IS NOT NULL);
CREATE INDEX calls_2027_02_translate_idx ON callfold.calls_2027_02 USING btree (translate(from_number, '+-(). '::text, ''::text)) WHERE (from_number IS NOT NULL);
CREATE INDEX calls_2027_02_translate_idx1 ON callfold.calls_2027_02 USING btree (translate(to_number, '+-(). '::text, ''::text)) WHERE (to_number IS NOT NULL);
CREATE INDEX retired_calls_by_start ON callfold.retired_calls USING btree (started_at);
ALTER INDEX callfold.calls_by_change ATTACH PARTITION callfold.calls_2027_01_change_seq_idx;
ALTER INDEX callfold.calls_open ATTACH PARTITION callfold.calls_2027_01_heard_at_idx;
ALTER INDEX callfold.calls_by_parent ATTACH PARTITION callfold.calls_2027_01_parent_call_id_idx;
ALTER INDEX callfold.calls_pkey ATTACH PARTITION callfold.calls_2027_01_pkey;
ALTER INDEX callfold.calls_by_provider_id ATTACH PARTITION callfold.calls_2027_01_provider_call_id_idx;
ALTER INDEX callfold.calls_by_start ATTACH PARTITION callfold.calls_2027_01_started_at_idx;
ALTER INDEX callfold.calls_by_tenant ATTACH PARTITION callfold.calls_2027_01_tenant_started_at_idx;
ALTER INDEX callfold.calls_by_from ATTACH PARTITION callfold.calls_2027_01_translate_idx;
ALTER INDEX callfold.calls_by_to ATTACH PARTITION callfold.calls_2027_01_translate_idx1;
ALTER INDEX callfold.calls_by_change ATTACH PARTITION callfold.calls_2027_02_change_seq_idx;
ALTER INDEX callfold.calls_open ATTACH PARTITION callfold.calls_2027_02_heard_at_idx;
ALTER INDEX callfold.calls_by_parent ATTACH PARTITION callfold.calls_2027_02_parent_call_id_idx;
ALTER INDEX callfold.calls_pkey ATTACH PARTITION callfold.calls_2027_02_pkey;
ALTER INDEX callfold.calls_by_provider_id ATTACH PARTITION callfold.calls_2027_02_provider_call_id_idx;
ALTER INDEX callfold.calls_by_start ATTACH PARTITION callfold.calls_2027_02_started_at_idx;
ALTER INDEX callfold.calls_by_tenant ATTACH PARTITION callfold.calls_2027_02_tenant_started_at_idx;
ALTER INDEX callfold.calls_by_from ATTACH PARTITION callfold.calls_2027_02_translate_idx;
ALTER INDEX callfold.calls_by_to ATTACH PARTITION callfold.calls_2027_02_translate_idx1;
CREATE STATISTICS callfold.calls_2027_01_expr_stat ON translate(from_number, '+-(). '::text, ''::text) FROM callfold.calls_2027_01;
CREATE STATISTICS callfold.calls_2027_01_expr_stat1 ON translate(to_number, '+-(). '::text, ''::text) FROM callfold.calls_2027_01;
CREATE STATISTICS callfold.calls_2027_02_expr_stat ON translate(from_number, '+-(). '::text, ''::text) FROM callfold.calls_2027_02;
CREATE STATISTICS callfold.calls_2027_02_expr_stat1 ON translate(to_number, '+-(). '::text, ''::text) FROM callfold.calls_2027_02;
CREATE STATISTICS callfold.calls_from ON translate(from_number, '+-(). '::text, ''::text) FROM callfold.calls;
CREATE STATISTICS callfold.calls_to ON translate(to_number, '+-(). '::text, ''::text) FROM callfold.calls;
CREATE PUBLICATION callfold WITH (publish = 'insert, update, delete, truncate', publish_via_partition_root = true);
ALTER PUBLICATION callfold ADD TABLE ONLY callfold.agent_configs;
ALTER PUBLICATION callfold ADD TABLE ONLY callfold.calls (month, attempt, created_at, started_at, queued_at, dialing_at, ringing_at, answered_at, ended_at, outcome_at, updated_at, talk_seconds, billed_seconds, revision, answered, void, truncated, tenant, call_id, status, end_reason, direction, from_number, to_number, provider, provider_call_id, parent_call_id, agent, agent_version, campaign, region, language, answered_by, disposition, currency, agent_config_hash, cost, recording_url, summary, transcript, costs, labels, numbers, events, turns);
