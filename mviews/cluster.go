package mviews

import (
	"context"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// onShards runs do on a connection to each shard.
func (s *Store) onShards(_ context.Context, do func(clickhouse.Conn) error) error { return do(s.conn) }

// A prefixed layout names a second set of tables beside the live one.
type prefixed struct {
	layout
	Prefix string
}

func (p prefixed) Table(name string) string     { return p.layout.Table(p.Prefix + name) }
func (p prefixed) Local(name string) string     { return p.Table(name) }
func (p prefixed) LocalName(name string) string { return p.Prefix + name }

var _ = strings.Join
