package records

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/callfold/callfold/internal/call"
)

var (
	sliceEnd     = statement("slice_end")
	sliceRetired = statement("slice_retired")
	sliceCalls   = strings.ReplaceAll(statement("slice_calls"), "{columns}", Brief.selected())
)

// SliceEnd returns the end of a span that begins at from, holds about that many calls and does not pass limit.
// Calls that started at the same instant are never parted.
func (s *Store) SliceEnd(ctx context.Context, from, limit time.Time, calls int) (time.Time, error) {
	var end time.Time
	if err := s.pool.QueryRow(ctx, sliceEnd, from, calls).Scan((*zeronull.Timestamptz)(&end)); err != nil {
		return end, failure("finding the end of a slice", err)
	}
	switch {
	case end.IsZero() || !end.Before(limit):
		return limit, nil
	case end.Equal(from):
		return from.Add(time.Microsecond), nil
	}
	return end.UTC(), nil
}

// CountCalls returns about how many calls started in a span, retired ones included. It is for showing progress.
func (s *Store) CountCalls(ctx context.Context, from, until time.Time) (n int64, err error) {
	err = s.pool.QueryRow(ctx, `SELECT (SELECT count(*) FROM callfold.calls WHERE started_at >= $1 AND started_at < $2)
		+ (SELECT count(*) FROM callfold.retired_calls WHERE started_at >= $1 AND started_at < $2)`, from, until).Scan(&n)
	return n, failure("counting calls", err)
}

// A RetiredCall is one that ClickHouse counts, and whose row retention has dropped.
type RetiredCall struct {
	Tenant    string
	StartedAt time.Time
	Hash      uuid.UUID
}

// A Slice is what ClickHouse should hold, at one instant, of the calls that started in a span.
type Slice struct {
	Retired []RetiredCall

	store       *Store
	tx          pgx.Tx
	from, until time.Time
	anyRetired  bool
}

// OpenSlice takes a snapshot. Call it while shipping is paused and under the upkeep lock; shipping
// may resume before the slice is read. Close it afterwards.
func (s *Store) OpenSlice(ctx context.Context, from, until time.Time) (*Slice, error) {
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly})
	if err != nil {
		return nil, failure("taking a snapshot", err)
	}
	slice := &Slice{store: s, tx: tx, from: from, until: until}
	batch := new(pgx.Batch)
	// A dropped partition would vanish even from an older snapshot.
	batch.Queue("LOCK TABLE callfold.calls IN ACCESS SHARE MODE")
	batch.Queue("SELECT set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true)")
	batch.Queue("SELECT EXISTS (SELECT FROM callfold.retired_months)").QueryRow(func(r pgx.Row) error { return r.Scan(&slice.anyRetired) })
	if err = tx.SendBatch(ctx, batch).Close(); err == nil && slice.anyRetired {
		rows, _ := tx.Query(ctx, sliceRetired, from, until)
		slice.Retired, err = pgx.CollectRows(rows, pgx.RowToStructByPos[RetiredCall])
	}
	if err != nil {
		slice.Close(ctx)
		return nil, failure("taking a snapshot", err)
	}
	return slice, nil
}

// Close lets go of the snapshot.
func (s *Slice) Close(ctx context.Context) { endTx(ctx, s.tx) }

// Facts passes on the one fact that ClickHouse should hold for each call of some tenants or, for nil, of all.
// That is its row's, unless the outbox holds news of it. An error from each is returned as it is.
func (s *Slice) Facts(ctx context.Context, tenants []string, each func(call.Fact) error) error {
	unshipped, held, err := s.unshipped(ctx, tenants)
	if err != nil {
		return failure("reading the outbox", err)
	}
	for _, f := range held {
		if err := each(f); err != nil {
			return err
		}
	}
	secrets := map[string][]byte{}
	// Planned each time, since spans and tenants differ so much in size.
	rows, _ := s.tx.Query(ctx, sliceCalls, pgx.QueryExecModeDescribeExec, s.from, s.until, tenants, s.anyRetired)
	defer rows.Close()
	for rows.Next() {
		var turns uint32
		var latencies []byte
		r, err := scanRow(rows, &turns, &latencies)
		if err != nil {
			return fmt.Errorf("reading calls: %w", err)
		}
		key, c := r.record.Key, r.record.Call()
		if unshipped[key] || !call.Counted(c) {
			continue
		}
		if secrets[key.Tenant] == nil {
			found, err := s.store.contactKeys(ctx, []call.Key{key})
			if err != nil {
				return err
			}
			secrets[key.Tenant] = found[key.Tenant]
		}
		f := call.FactOf(c, +1, secrets[key.Tenant])
		if f.Turns = turns; turns > 0 {
			// Read as float32, a value halfway between two could round the other way than it did when shipped.
			var exact []float64
			if err := json.Unmarshal(latencies, &exact); err != nil {
				return fmt.Errorf("the turns of call %q: %w: %w", key.ID, call.ErrCorrupt, err)
			}
			for _, ms := range exact {
				f.Latencies = append(f.Latencies, float32(ms))
			}
		}
		if err := each(f); err != nil {
			return err
		}
	}
	return failure("reading calls", rows.Err())
}

// unshipped returns the calls that have facts in the outbox, and what ClickHouse holds of them in this
// span: the fact that the first of those takes back, if it takes one back.
func (s *Slice) unshipped(ctx context.Context, tenants []string) (keys map[call.Key]bool, held []call.Fact, err error) {
	keys = map[call.Key]bool{}
	var body []byte
	rows, _ := s.tx.Query(ctx, "SELECT body FROM callfold.outbox ORDER BY id")
	_, err = pgx.ForEachRow(rows, []any{&body}, func() error {
		facts, err := decodeFacts(nil, body)
		for _, f := range facts {
			key, started := keyOfFact(&f), f.Call.StartedAt.AsTime()
			if !keys[key] && f.Sign < 0 && !started.Before(s.from) && started.Before(s.until) && (tenants == nil || slices.Contains(tenants, key.Tenant)) {
				f.Sign = +1
				held = append(held, f)
			}
			keys[key] = true
		}
		return err
	})
	if err == nil && s.anyRetired && len(held) > 0 {
		held, err = withoutRetired(ctx, s.store.pool, held)
	}
	return keys, held, err
}
