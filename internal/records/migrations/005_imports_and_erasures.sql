-- +goose Up
-- The batches that an unfinished import has stored, so that its next run can skip them.
CREATE TABLE callfold.imported_batches (
    run      bytea,  -- a hash of the source's name and of how it is read
    batch    bigint, -- a checksum of the batch's rows
    noted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (run, batch)
);

-- Erasures under way. Once a person's rows are erased nothing else says which calls were theirs, and
-- a run that was interrupted must still find those in ClickHouse.
CREATE TABLE callfold.erasures (
    tenant   text COLLATE "C",
    contact  bigint,          -- the keyed hash of their number
    alias    bigint NOT NULL, -- the random value that takes its place
    call_ids text[] NOT NULL DEFAULT '{}',
    attempts integer[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (tenant, contact)
);
