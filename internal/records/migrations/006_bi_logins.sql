-- +goose Up
CREATE TABLE callfold.bi_logins (
    username   text PRIMARY KEY CHECK (username ~ '^bi_[a-z0-9]+$'), -- it is written into SQL and XML
    hash       bytea NOT NULL,
    tenant     text COLLATE "C", -- NULL for all tenants
    costs      boolean NOT NULL,
    name       text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    revoked_at timestamptz,
    present    boolean -- whether ClickHouse was last told to have it; NULL until it is told anything
);
