package faults

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

//go:embed sql
var queries embed.FS

func query(name string) string {
	text, err := queries.ReadFile("sql/" + name + ".sql")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// A tally is what one tenant's calls of one status add up to.
type tally struct{ Calls, Turns, TalkSeconds, Cost int64 }

// verify waits for the stores to drain, and holds them against the traffic. It adds the traffic to totals.
func (r *rig) verify(ctx context.Context, t *traffic, totals map[string]tally) (problems []string, err error) {
	for _, g := range r.gateways {
		if err := g.crashed(); err != nil {
			return []string{err.Error()}, nil //nolint:nilerr // a crash is a finding, not a failure to look
		}
	}
	var left string
	if err := await(ctx, "the stores to drain", func() bool { left = r.undrained(ctx); return left == "" }); errors.Is(err, errImpatient) {
		problems = append(problems, "never drained: "+left)
	} else if err != nil {
		return nil, err
	}
	var calls int64
	for _, want := range t.want {
		sum := totals[want.Tenant+" "+want.Status]
		totals[want.Tenant+" "+want.Status] = tally{sum.Calls + 1, sum.Turns + want.Turns, sum.TalkSeconds + want.TalkSeconds, sum.Cost + want.Cost}
	}
	for _, sum := range totals {
		calls += sum.Calls
	}
	rows, rowsErr := r.checkRows(ctx, t, calls)
	counts, countsErr := r.checkCounts(ctx, totals)
	return slices.Concat(problems, firstFew(rows), firstFew(counts)), errors.Join(rowsErr, countsErr)
}

func firstFew(problems []string) []string {
	const few = 5
	if len(problems) <= few {
		return problems
	}
	return append(problems[:few], fmt.Sprintf("and %d more like these", len(problems)-few))
}

// undrained says what is still on its way, or "". It looks in the order that reports move, so it misses none.
func (r *rig) undrained(ctx context.Context) string {
	backlog, err := r.cache.Backlog(ctx, time.Now().AddDate(1, 0, 0))
	if err != nil || backlog.Calls > 0 {
		return fmt.Sprintf("%d calls in the due set (%v)", backlog.Calls, err)
	}
	// Markers expire, so they are all that may stay: no gauge, index entry, config or call set aside.
	keys, err := r.redis.Keys(ctx, keyPrefix+"*").Result()
	if err != nil {
		return err.Error()
	}
	for _, key := range keys {
		if ttl, err := r.redis.PTTL(ctx, key).Result(); err != nil || ttl == -1 {
			return fmt.Sprintf("the Redis key %q (%v)", key, err)
		}
	}
	if outbox, err := r.store.Outbox(ctx); err != nil || outbox.Facts > 0 {
		return fmt.Sprintf("%d facts in the outbox (%v)", outbox.Facts, err)
	}
	return ""
}

func (r *rig) checkRows(ctx context.Context, t *traffic, allCalls int64) (problems []string, err error) {
	var id string
	var got outcome
	seen := make(map[string]bool, len(t.want))
	rows, _ := r.postgres.Query(ctx, query("rows"), t.prefix)
	_, err = pgx.ForEachRow(rows, []any{&id, &got.Tenant, &got.Status, &got.Reports, &got.Turns, &got.TalkSeconds, &got.Cost, &got.Config}, func() error {
		if seen[id] {
			problems = append(problems, fmt.Sprintf("call %s has several rows", id))
		} else if want := t.want[id]; got != want {
			problems = append(problems, fmt.Sprintf("call %s is stored as %+v, not %+v", id, got, want))
		}
		seen[id] = true
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("reading rows: %w", err)
	}
	for id := range t.want {
		if !seen[id] {
			problems = append(problems, fmt.Sprintf("call %s has no row", id))
		}
	}
	var stored int64
	if err = r.postgres.QueryRow(ctx, "SELECT count(*) FROM callfold.calls").Scan(&stored); err == nil && stored != allCalls {
		problems = append(problems, fmt.Sprintf("there are %d rows for %d calls", stored, allCalls))
	}
	return problems, err
}

// sources is the facts and the four rollups of the counters.
const sources = 5

func (r *rig) checkCounts(ctx context.Context, totals map[string]tally) (problems []string, err error) {
	rows, err := r.clickhouse.Query(ctx, query("counted"))
	if err != nil {
		return nil, fmt.Errorf("reading counters: %w", err)
	}
	defer rows.Close()
	found := map[string]int{}
	for rows.Next() {
		var source, name string
		var got tally
		if err := rows.Scan(&source, &name, &got.Calls, &got.Turns, &got.TalkSeconds, &got.Cost); err != nil {
			return nil, fmt.Errorf("reading counters: %w", err)
		}
		if found[name]++; got != totals[name] {
			problems = append(problems, fmt.Sprintf("%s of %s add up to %+v, not %+v", source, name, got, totals[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		if found[name] < sources {
			problems = append(problems, fmt.Sprintf("the facts or counters lack %s", name))
		}
	}
	return problems, rows.Err()
}
