-- +goose Up
CREATE TABLE callfold.webhooks (
    id            text PRIMARY KEY,
    token_hash    bytea NOT NULL UNIQUE,
    sealed_secret bytea NOT NULL, -- encrypted under the token, which is not kept
    provider      text NOT NULL,
    tenant        text COLLATE "C", -- NULL for a platform webhook
    public_url    text NOT NULL,
    zone          text NOT NULL,
    currency      text NOT NULL,
    labels        jsonb,
    hangup_only   boolean NOT NULL,
    expires_at    timestamptz,
    created_at    timestamptz NOT NULL,
    revoked_at    timestamptz
);
