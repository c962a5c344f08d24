-- +goose Up
CREATE TABLE callfold.metrics (
    tenant     text COLLATE "C" NOT NULL, -- empty for a metric of the platform, which every tenant has
    name       text COLLATE "C" NOT NULL,
    definition jsonb NOT NULL,            -- callfold.v1.Metric
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, name)
);
