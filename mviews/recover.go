package mviews

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/uuid"

	"github.com/callfold/callfold/internal/call"
)

const (
	// stalledSender is how many seconds ClickHouse waits for the rest of an insert. The next try waits as long.
	stalledSender = 15
	// recountSeconds bounds the look at the counters after a failed try, so that it cannot stop shipping for good.
	recountSeconds  = 15
	timeoutExceeded = 159
)

// uncounted is the shipment of facts that mend the facts table. The view that feeds the counters skips them.
var uncounted = uuid.Max

// Deliver makes the facts and the counters hold a shipment exactly once. Shipments must go one at a time,
// each until it succeeds, with try counting from 1. It does not rest on ClickHouse remembering earlier
// tries: it shuts them out, looks up what they left, and adds the rest.
func (t Tables) Deliver(ctx context.Context, shipment Shipment, try uint32) error {
	if len(shipment.Facts) == 0 {
		return nil
	}
	insert := factInsert{Shipment: shipment.ID, Try: try, Label: shipment.ID, token: shipment.ID.String()}
	if try == 1 {
		return t.insert(ctx, insert, shipment.Facts)
	}
	fence := fmt.Sprintf("INSERT INTO %s (shipment, try) SELECT '%s', %d", t.store.layout.Table("fences"), shipment.ID, try)
	if err := t.store.onShards(ctx, func(conn clickhouse.Conn) error { return conn.Exec(t.writing(ctx, nil), fence) }); err != nil {
		return failure("fence off earlier tries of a shipment", err)
	}
	if err := t.AwaitWrites(ctx); err != nil {
		return err
	}
	touched := daysOf(shipment.Facts)
	missing, landed, err := t.lookUp(ctx, shipment.Facts, sliceAround(touched))
	if err != nil {
		return err
	}
	if landed {
		insert.token = fmt.Sprintf("%s/%d", shipment.ID, try) // a token must always name the same rows
	} else {
		// The same rows under the same token, in case another replica is still busy with an earlier try.
		missing = shipment.Facts
	}
	if err := t.insert(ctx, insert, missing); err != nil {
		return err
	}
	return t.completeCounters(ctx, touched)
}

// completeCounters adds what an earlier try gave to the facts and not to the counters, or the other way round.
func (t Tables) completeCounters(ctx context.Context, touched []TenantDay) error {
	wrong, err := t.wrongCounters(ctx, sliceAround(touched), touched, clickhouse.Settings{"max_execution_time": recountSeconds})
	if code(err) == timeoutExceeded {
		slog.Warn("the counters of a repeated shipment take too long to check; leaving that to reconciliation")
		return nil
	} else if err != nil {
		return failure("check the counters of a repeated shipment", err)
	}
	return t.Recount(ctx, wrong)
}

// A factInsert is the data of the statement "insert sent".
type factInsert struct {
	Facts, Fences string
	Columns       []string
	// Shipment and Try are held against the fences. Label goes into the column shipment.
	Shipment, Label uuid.UUID
	Try             uint32
	token           string
}

func (t Tables) insert(ctx context.Context, insert factInsert, facts []call.Fact) error {
	if len(facts) == 0 {
		return nil
	}
	ctx, err := withSent(t.writing(ctx, clickhouse.Settings{
		"insert_deduplicate":                                 1,
		"insert_deduplication_token":                         insert.token,
		"deduplicate_blocks_in_dependent_materialized_views": 1,
		// Nothing here gains from them, and they take a tenth of a small shipment's time.
		"query_plan_enable_optimizations": 0,
		"optimize_on_insert":              0,
		// With one thread a repeat makes the same blocks, which deduplication relies on.
		"max_threads":        1,
		"max_insert_threads": 1,
		"receive_timeout":    stalledSender,
	}), facts)
	if err != nil {
		return err
	}
	insert.Facts, insert.Fences, insert.Columns = t.layout.Table("facts"), t.store.layout.Table("fences"), sentNames
	return failure("ship facts", t.store.conn.Exec(ctx, render("insert sent", insert)))
}

type callRevision struct {
	key      call.Key
	revision uint32
}

// lookUp returns the facts of a shipment that have not landed, and whether any has. A +1 has landed if its
// revision's net sign is 1, and a -1 if it is 0. A revision that the shipment both adds and takes back is neither.
func (t Tables) lookUp(ctx context.Context, facts []call.Fact, around Slice) (missing []call.Fact, landed bool, err error) {
	if ctx, err = withSent(clickhouse.Context(ctx, t.upkeepSettings(nil)), facts); err != nil {
		return nil, false, err
	}
	var r callRevision
	var net int64
	stored := map[callRevision]int64{}
	query := render("net signs", struct{ Facts, Where string }{t.layout.Table("facts"), around.facts()})
	if err := t.forRows(ctx, query, []any{&r.key.Tenant, &r.key.ID, &r.key.Attempt, &r.revision, &net}, func() { stored[r] = net }); err != nil {
		return nil, false, failure("look up a shipment", err)
	}
	revisionOf := func(f call.Fact) callRevision {
		return callRevision{call.Key{Tenant: f.Call.Tenant, ID: f.Call.CallId, Attempt: f.Call.Attempt}, f.Call.GetRevision()}
	}
	change := make(map[callRevision]int8, len(facts))
	for _, f := range facts {
		change[revisionOf(f)] += f.Sign
	}
	for _, f := range facts {
		switch r := revisionOf(f); {
		case change[r] == 0:
		case (stored[r] > 0) == (f.Sign > 0):
			landed = true
		default:
			missing = append(missing, f)
		}
	}
	return missing, landed, nil
}

func daysOf(facts []call.Fact) []TenantDay {
	days := map[TenantDay]bool{}
	for _, f := range facts {
		days[TenantDayOf(f.Call.Tenant, f.Call.StartedAt.AsTime())] = true
	}
	return slices.Collect(maps.Keys(days))
}

// sliceAround returns the smallest slice of whole days that holds some.
func sliceAround(days []TenantDay) Slice {
	s, tenants := Slice{From: AllTime.Until, Until: AllTime.From}, map[string]bool{}
	for _, d := range days {
		if tenants[d.Tenant] = true; d.Day.Before(s.From) {
			s.From = d.Day
		}
		if end := d.Day.Add(24 * time.Hour); end.After(s.Until) {
			s.Until = end
		}
	}
	s.Tenants = slices.Collect(maps.Keys(tenants))
	return s
}
