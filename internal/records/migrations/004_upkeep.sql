-- +goose Up
-- One row. The first three columns change only while shipping is paused.
CREATE TABLE callfold.upkeep (
    single         boolean PRIMARY KEY DEFAULT true CHECK (single),
    expired_before timestamptz, -- ClickHouse keeps no call that started earlier
    rebuilt_until  timestamptz, -- during a rebuild, the new tables hold the calls that started earlier
    carried_days   date[],      -- days whose counters a rebuild must carry over, since their facts are gone
    last_check     jsonb,
    next_check_at  timestamptz
);
INSERT INTO callfold.upkeep DEFAULT VALUES;

-- mviews/sql/reconcile.sql computes the same hash.
CREATE FUNCTION callfold.call_hash(tenant text, call_id text, attempt integer) RETURNS uuid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN encode(substr(sha256(convert_to(attempt::text || ':' || octet_length(tenant)::text || ':' || tenant || call_id, 'UTF8')), 1, 16), 'hex')::uuid;

-- What is left of a call once retention has dropped its row: enough to know its fact in ClickHouse,
-- and to keep a late report from counting it again. A mark is in force once its month is in retired_months.
CREATE TABLE callfold.retired_calls (
    hash       uuid PRIMARY KEY,
    started_at timestamptz NOT NULL,
    month      date NOT NULL,
    counted    boolean NOT NULL,
    revived    boolean NOT NULL DEFAULT false, -- a late report gave it a row again
    tenant     text COLLATE "C" NOT NULL
);
CREATE INDEX retired_calls_by_start ON callfold.retired_calls (started_at);

CREATE TABLE callfold.retired_months (
    month      date PRIMARY KEY,
    dropped_at timestamptz NOT NULL DEFAULT now()
);
