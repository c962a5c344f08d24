package records

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
)

var (
	missingConfigs = statement("missing_configs")
	addConfigs     = statement("add_configs")
	getConfigs     = statement("get_configs")
)

// A ConfigSource returns the JSON of each record's agent config, or "" where it has none.
type ConfigSource func(context.Context, []*call.Record) ([]string, error)

func splitConfigs(records []*call.Record) (tenants, hashes []string) {
	for _, r := range records {
		tenants, hashes = append(tenants, r.Key.Tenant), append(hashes, r.State.Config())
	}
	return tenants, hashes
}

// Configs is a ConfigSource over the stored configs.
func (s *Store) Configs(ctx context.Context, records []*call.Record) ([]string, error) {
	tenants, hashes := splitConfigs(records)
	rows, _ := s.pool.Query(ctx, getConfigs, tenants, hashes)
	configs, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return configs, failure("reading agent configs", err)
}

// storeConfigs adds the configs that these rows name and their tenants do not have yet.
func storeConfigs(ctx context.Context, tx pgx.Tx, written []*row, source ConfigSource) error {
	type name struct{ tenant, hash string }
	users := map[name][]*call.Record{}
	var distinct []*call.Record
	for _, r := range written {
		if n := (name{r.call.Tenant, r.call.AgentConfigHash}); n.hash != "" {
			if users[n] == nil {
				distinct = append(distinct, r.record)
			}
			users[n] = append(users[n], r.record)
		}
	}
	if len(distinct) == 0 {
		return nil
	}
	tenants, hashes := splitConfigs(distinct)
	rows, _ := tx.Query(ctx, missingConfigs, tenants, hashes)
	places, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil || len(places) == 0 {
		return err
	}
	// The source holds a config for as long as a call's log names it, so ask once a shard.
	var wanted []*call.Record
	for _, n := range places {
		var asked [call.Shards]bool
		for _, r := range users[name{tenants[n-1], hashes[n-1]}] {
			if shard := r.Key.Shard(); !asked[shard] {
				asked[shard], wanted = true, append(wanted, r)
			}
		}
	}
	bodies, err := source(ctx, wanted)
	if err != nil {
		return err
	}
	var found []*call.Record
	var configs []string
	for i, r := range wanted {
		// A body is gone only if a later report has replaced the call's config, and that one is written next.
		if n := (name{r.Key.Tenant, r.State.Config()}); bodies[i] != "" && users[n] != nil {
			users[n], found, configs = nil, append(found, r), append(configs, bodies[i])
		}
	}
	tenants, hashes = splitConfigs(found)
	_, err = tx.Exec(ctx, addConfigs, tenants, hashes, configs)
	return err
}
