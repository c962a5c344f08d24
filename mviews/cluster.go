package mviews

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// readLayout takes callfold's own parameters, cluster and replicated, out of a parsed URL. The driver would send them as settings.
func readLayout(address string, options *clickhouse.Options) (layout, error) {
	u, err := url.Parse(address)
	if err != nil {
		return layout{}, errors.New("read the ClickHouse URL: it is not a URL")
	}
	delete(options.Settings, "cluster")
	delete(options.Settings, "replicated")
	l := layout{Database: options.Auth.Database, Cluster: u.Query().Get("cluster")}
	if text := u.Query().Get("replicated"); text != "" {
		if l.Replicated, err = strconv.ParseBool(text); err != nil {
			return l, fmt.Errorf("read the ClickHouse URL: replicated takes true or false, not %q", text)
		}
	}
	if l.Cluster != "" && options.Protocol != clickhouse.Native {
		return l, errors.New("read the ClickHouse URL: cluster needs the native protocol, clickhouse://")
	}
	return l, nil
}

// LocalName returns the name of the table that stores one shard's part of facts or counters.
func (l layout) LocalName(name string) string {
	if l.Cluster != "" {
		name += "_local"
	}
	return l.Prefix + name
}

// Local is LocalName, quoted and qualified.
func (l layout) Local(name string) string {
	return identifier(l.Database) + "." + identifier(l.LocalName(name))
}

// Distributed returns the engine of the table that spans the shards.
func (l layout) Distributed(name, shardingKey string) string {
	return fmt.Sprintf("Distributed(%s, %s, %s, %s)", textLiteral(l.Cluster), textLiteral(l.Database), textLiteral(l.LocalName(name)), shardingKey)
}

// onShards runs do on one replica of each shard in turn. Unlike ON CLUSTER, that needs no Keeper.
// The connections have no default database.
func (s *Store) onShards(ctx context.Context, do func(clickhouse.Conn) error) error {
	if s.layout.Cluster == "" {
		return do(s.conn)
	}
	var shards []struct {
		Replicas []string `ch:"replicas"`
	}
	if err := s.conn.Select(ctx, &shards, render("list shards", s.layout), s.layout.Cluster); err != nil {
		return err
	} else if len(shards) == 0 {
		return &clickhouse.Exception{Code: unknownCluster, Message: fmt.Sprintf("the URL names the cluster %q, which is not in system.clusters", s.layout.Cluster)}
	}
	for _, shard := range shards {
		options := *s.options
		options.Addr, options.Auth.Database = shard.Replicas, ""
		conn, err := pool(options, 1)
		if err != nil {
			return err
		}
		if err := errors.Join(do(conn), conn.Close()); err != nil {
			return fmt.Errorf("shard %s: %w", shard.Replicas[0], err)
		}
	}
	return nil
}

const unknownCluster = 701
