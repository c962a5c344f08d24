package mviews

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"
)

// Tables is a set of facts and counters: the live one, or the one that a rebuild fills.
type Tables struct {
	store  *Store
	layout layout
}

// Live returns the tables that queries read.
func (s *Store) Live() Tables { return s.tables("") }

func (s *Store) tables(prefix string) Tables {
	t := Tables{s, s.layout}
	t.layout.Prefix = prefix
	return t
}

// A TenantDay is one tenant's UTC day.
type TenantDay struct {
	Tenant string
	Day    time.Time
}

// TenantDayOf returns the day on which a call that started then is counted.
func TenantDayOf(tenant string, started time.Time) TenantDay {
	return TenantDay{tenant, started.UTC().Truncate(24 * time.Hour)}
}

// A Slice is the calls that started from From until just before Until.
type Slice struct {
	From, Until time.Time
	// Tenants, unless nil, narrows it.
	Tenants []string
	// Retired holds the hashes of those calls in it that only ClickHouse still has.
	Retired []uuid.UUID
}

// AllTime spans every day that the counters can hold.
var AllTime = Slice{From: time.Date(1970, 1, 2, 0, 0, 0, 0, time.UTC), Until: time.Date(2149, 1, 1, 0, 0, 0, 0, time.UTC)}

// facts is the condition for the slice's facts.
func (s Slice) facts() string {
	return fmt.Sprintf("started_at >= fromUnixTimestamp64Micro(toInt64(%d), 'UTC') AND started_at < fromUnixTimestamp64Micro(toInt64(%d), 'UTC')%s",
		s.From.UnixMicro(), s.Until.UnixMicro(), s.ofTenants())
}

// counters is the condition for the counters of a slice of whole days.
func (s Slice) counters() string {
	return fmt.Sprintf("day >= '%s' AND day < '%s'%s", s.From.UTC().Format(time.DateOnly), s.Until.UTC().Format(time.DateOnly), s.ofTenants())
}

func (s Slice) ofTenants() string {
	if s.Tenants == nil {
		return ""
	}
	return " AND tenant IN (" + strings.Join(each(s.Tenants, textLiteral), ", ") + ")"
}

func textLiteral(s string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(s) + "'"
}

// upkeepSettings are those of every statement that ships, checks or mends.
func (t Tables) upkeepSettings(more clickhouse.Settings) clickhouse.QueryOption {
	settings := clickhouse.Settings{
		"async_insert":                       0,
		"distributed_foreground_insert":      1,
		"max_partitions_per_insert_block":    0,
		"parallel_distributed_insert_select": 0,
		"skip_unavailable_shards":            0,
		"select_sequential_consistency":      1,
		"lightweight_deletes_sync":           2,
		// Compiling to machine code takes far longer than a shipment or a slice.
		"compile_expressions":           0,
		"compile_aggregate_expressions": 0,
		"compile_sort_description":      0,
		// Only a shipment is ever repeated. Equal corrections are each meant.
		"insert_deduplicate": 0,
		// A slice's retired calls are spelled out in the query.
		"max_query_size":                     1 << 28,
		"max_bytes_before_external_group_by": t.store.Limits.QueryMemory / 2,
	}
	if t.layout.Replicated {
		// Sequential consistency holds only for what was written to a majority, one insert at a time.
		settings["insert_quorum"], settings["insert_quorum_parallel"] = "auto", 0
	}
	maps.Copy(settings, more)
	return clickhouse.WithSettings(settings)
}

// writing marks a statement as one that changes these tables, so that AwaitWrites can find it.
func (t Tables) writing(ctx context.Context, more clickhouse.Settings) context.Context {
	return clickhouse.Context(ctx, t.upkeepSettings(more), clickhouse.WithQueryID(t.writeMark()+uuid.NewString()))
}

func (t Tables) writeMark() string { return "callfold:" + t.layout.Database + ":write:" }

// writePoll is how often AwaitWrites looks.
const writePoll = 20 * time.Millisecond

// AwaitWrites waits for statements that ClickHouse is still running for a process that has died or given up.
// Shipping must be paused.
func (t Tables) AwaitWrites(ctx context.Context) error {
	return failure("wait for unfinished inserts", t.store.onShards(ctx, func(conn clickhouse.Conn) error {
		for {
			var running uint64
			err := conn.QueryRow(ctx, "SELECT count() FROM system.processes WHERE startsWith(initial_query_id, ?)", t.writeMark()).Scan(&running)
			if err != nil || running == 0 {
				return err
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(writePoll):
			}
		}
	}))
}

// forRows runs a query and calls row after scanning each row into values.
func (t Tables) forRows(ctx context.Context, query string, values []any, row func()) error {
	rows, err := t.store.conn.Query(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		row()
	}
	return rows.Err()
}
