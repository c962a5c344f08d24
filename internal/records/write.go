package records

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/callfold/callfold/internal/call"
)

var (
	beginWrite = statement("begin_write")
	lockShards = statement("lock_shards")
)

// A Write is one transaction over some calls.
type Write struct {
	// Keys holds no key twice.
	Keys []call.Key
	// Decide is given each key's place and its stored call, or nil. It returns a new record to store, or
	// nil to leave the row alone. Write sets the Revision and UpdatedAt of what it returns.
	Decide func(i int, stored *call.Record) *call.Record
	// Configs supplies agent configs that are not stored yet.
	Configs ConfigSource
	// Now is the time of the write, and Due when the longest overdue of these calls came due.
	Now, Due time.Time
}

// Written counts what a Write changed.
type Written struct{ Inserted, Updated, Facts int }

// Write reads the calls under their shards' locks, and stores what Decide returns together with the
// facts that ClickHouse needs to follow. When it returns nil, all of that is committed. After an error
// it may or may not be; a repeat then sees whichever is so.
func (s *Store) Write(ctx context.Context, w Write) (Written, error) {
	if len(w.Keys) == 0 {
		return Written{}, nil
	}
	w.Now = w.Now.Truncate(time.Microsecond)
	if err := s.ensurePartitions(ctx, w.Now); err != nil {
		return Written{}, err
	}
	secrets, err := s.contactKeys(ctx, w.Keys)
	if err != nil {
		return Written{}, err
	}
	var c change
	err = s.inTx(ctx, func(tx pgx.Tx) error {
		seq, err := lock(ctx, tx, w.Keys)
		if err != nil {
			return err
		}
		// A statement after the lock, so that its snapshot holds the last writer's rows.
		stored, err := getRows(ctx, tx, w.Keys, Whole)
		if err != nil {
			return err
		}
		c = plan(&w, stored, seq, secrets)
		return c.apply(ctx, tx, &w)
	})
	if blamesRows(err) {
		return Written{}, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return Written{len(c.inserts), len(c.updates), len(c.facts)}, failure("writing calls", err)
}

// lock takes the keys' shards, and returns the transaction's place in the change feed. Row locks would
// miss calls that have no row yet, and a lock for each call would exhaust PostgreSQL's shared memory.
func lock(ctx context.Context, tx pgx.Tx, keys []call.Key) (seq int64, err error) {
	shards := make([]int32, len(keys))
	for i, k := range keys {
		shards[i] = int32(k.Shard())
	}
	slices.Sort(shards)
	batch := new(pgx.Batch)
	batch.Queue(beginWrite)
	batch.Queue(lockShards, classShard, slices.Compact(shards))
	batch.Queue("SELECT nextval('callfold.change_seq')").QueryRow(func(r pgx.Row) error { return r.Scan(&seq) })
	err = tx.SendBatch(ctx, batch).Close()
	return seq, err
}

// A change is what one transaction stores.
type change struct {
	inserts, updates []*row
	facts            []call.Fact
}

func plan(w *Write, stored []*row, seq int64, secrets map[string][]byte) (c change) {
	for i, old := range stored {
		var was *call.Record
		if old != nil {
			was = old.record
		}
		next := w.Decide(i, was)
		if next == nil {
			continue
		}
		secret := secrets[next.Key.Tenant]
		r := &row{record: next, month: MonthOf(w.Now)}
		next.Revision, next.UpdatedAt = 1, w.Now
		if old == nil {
			c.inserts = append(c.inserts, r)
		} else {
			next.Revision, r.month = was.Revision+1, old.month
			c.updates = append(c.updates, r)
			if before := was.Call(); call.Counted(before) {
				c.facts = append(c.facts, call.FactOf(before, -1, secret))
			}
		}
		if next.Ended() || (old != nil && old.change != 0) {
			r.change = seq
		}
		if r.call = next.Call(); call.Counted(r.call) {
			c.facts = append(c.facts, call.FactOf(r.call, +1, secret))
		}
	}
	return c
}

func (c *change) apply(ctx context.Context, tx pgx.Tx, w *Write) error {
	if err := storeConfigs(ctx, tx, slices.Concat(c.inserts, c.updates), w.Configs); err != nil {
		return err
	}
	if len(c.inserts) > 0 {
		values := make([]any, 0, len(columns))
		source := pgx.CopyFromSlice(len(c.inserts), func(i int) ([]any, error) { return c.inserts[i].values(values), nil })
		if n, err := tx.CopyFrom(ctx, pgx.Identifier{"callfold", "calls"}, columnNames, source); err != nil {
			return err
		} else if int(n) != len(c.inserts) {
			return errSkipped
		}
	}
	batch := new(pgx.Batch)
	for _, r := range c.updates {
		batch.Queue(updateCall, r.values(nil)...).Exec(wroteOne)
	}
	if len(c.facts) > 0 {
		body, err := encodeFacts(c.facts)
		if err != nil {
			return err
		}
		batch.Queue("INSERT INTO callfold.outbox (due_at, facts, body) VALUES ($1, $2, $3)", w.Due, len(c.facts), body)
	}
	return tx.SendBatch(ctx, batch).Close()
}

func wroteOne(tag pgconn.CommandTag) error {
	if tag.RowsAffected() != 1 {
		return errSkipped
	}
	return nil
}
