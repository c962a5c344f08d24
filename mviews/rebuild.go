package mviews

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"

	"github.com/callfold/callfold/internal/call"
)

// Rebuilt is the set of tables that a rebuild fills beside the live one.
type Rebuilt struct{ Tables }

// Rebuilt returns those tables, whether or not they exist.
func (s *Store) Rebuilt() Rebuilt { return Rebuilt{s.tables("rebuild_")} }

// Create makes the tables anew, and empty.
func (r Rebuilt) Create(ctx context.Context) error {
	if err := r.Drop(ctx); err != nil {
		return err
	}
	return failure("create the tables of a rebuild", r.store.onShards(ctx, func(conn clickhouse.Conn) error { return r.create(ctx, conn, r.names()...) }))
}

// Drop removes the tables, if they exist.
func (r Rebuilt) Drop(ctx context.Context) error {
	return failure("drop the tables of a rebuild", r.store.onShards(ctx, func(conn clickhouse.Conn) error { return r.drop(ctx, conn, r.names()...) }))
}

// Deliver is Tables.Deliver, except that it succeeds if someone has dropped the tables: that must not
// stop live shipments, and the rebuild will start over.
func (r Rebuilt) Deliver(ctx context.Context, shipment Shipment, try uint32) error {
	if err := r.Tables.Deliver(ctx, shipment, try); code(err) != unknownTable {
		return err
	}
	return nil
}

// Add inserts and counts facts.
func (r Rebuilt) Add(ctx context.Context, facts []call.Fact) error {
	id := uuid.New()
	return r.insert(ctx, factInsert{Label: id, token: id.String()}, facts)
}

// CopyRetired takes one fact for each of a slice's retired calls from the live tables, and counts it.
func (r Rebuilt) CopyRetired(ctx context.Context, s Slice) error {
	return failure("copy the facts of retired calls", r.store.conn.Exec(r.writing(ctx, nil), render("copy current facts", struct {
		From, To, Where string
		Label           uuid.UUID
		Columns         []string
	}{r.store.layout.Table("facts"), r.layout.Table("facts"), s.facts() + " AND " + s.retired(), uuid.New(), sentNames})))
}

// CarryCounters replaces some days' counters with the live ones. A repeat is harmless.
func (r Rebuilt) CarryCounters(ctx context.Context, days []time.Time) error {
	if len(days) == 0 {
		return nil
	}
	where := " WHERE day IN (" + strings.Join(each(days, func(d time.Time) string { return textLiteral(d.Format(time.DateOnly)) }), ", ") + ")"
	err := r.store.onShards(ctx, func(conn clickhouse.Conn) error {
		return conn.Exec(r.writing(ctx, nil), "DELETE FROM "+r.layout.Local("counters")+where)
	})
	if err == nil {
		err = r.store.conn.Exec(r.writing(ctx, nil), "INSERT INTO "+r.layout.Table("counters")+" SELECT * FROM "+r.store.layout.Table("counters")+where)
	}
	return failure("carry over counters", err)
}

// SwapIn gives the live tables the rebuilt data, one month at a time and each at once. It links files and
// copies none. The live tables stay the same tables, so views, grants and running queries are not
// disturbed, and after a failure halfway a repeat does the rest. Shipping must be paused.
func (r Rebuilt) SwapIn(ctx context.Context) error {
	live := r.store.Live()
	return failure("swap in the rebuilt tables", r.store.onShards(ctx, func(conn clickhouse.Conn) error {
		for _, table := range []string{"facts", "counters"} {
			old, err := live.months(ctx, conn, table)
			if err != nil {
				return err
			}
			rebuilt, err := r.months(ctx, conn, table)
			if err != nil {
				return err
			}
			for _, month := range rebuilt {
				if err := live.alterMonth(ctx, conn, table, "REPLACE PARTITION ID "+textLiteral(month)+" FROM "+r.layout.Local(table)); err != nil {
					return err
				}
			}
			if err := live.dropMonths(ctx, conn, table, slices.DeleteFunc(old, func(month string) bool { return slices.Contains(rebuilt, month) })); err != nil {
				return err
			}
		}
		return nil
	}))
}
