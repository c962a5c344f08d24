package records

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
)

// A ChangeCursor is a place in the change feed: within transaction Seq, just after the call Key.
// With no Key it is before that transaction's first call.
type ChangeCursor struct {
	Seq int64
	Key call.Key
}

// ChangesEnd returns a cursor before which every transaction has ended. A writer draws its number while
// it holds its shards, so once each shard has been free, no lower number can still commit.
func (s *Store) ChangesEnd(ctx context.Context) (ChangeCursor, error) {
	var end ChangeCursor
	err := s.inTx(ctx, func(tx pgx.Tx) error {
		batch := new(pgx.Batch)
		batch.Queue(beginWrite)
		batch.Queue("SELECT last_value + is_called::integer FROM callfold.change_seq").QueryRow(func(r pgx.Row) error { return r.Scan(&end.Seq) })
		for shard := range call.Shards {
			// Rolling back lets go of each lock at once, so that a reader never holds up a writer.
			batch.Queue("SAVEPOINT waiting")
			batch.Queue("SELECT pg_advisory_xact_lock_shared($1, $2)", classShard, int32(shard))
			batch.Queue("ROLLBACK TO waiting")
		}
		return tx.SendBatch(ctx, batch).Close()
	})
	return end, failure("finding the end of the change feed", err)
}

// Changes returns up to limit ended calls of one tenant or, for "", of all, that were written after the
// cursor. It also returns the cursor to go on from, and whether more may be waiting.
func (s *Store) Changes(ctx context.Context, tenant string, after ChangeCursor, limit int) ([]*call.Record, ChangeCursor, bool, error) {
	end, err := s.ChangesEnd(ctx)
	if err != nil {
		return nil, after, false, err
	}
	w := new(where)
	w.and("change_seq >= ? AND change_seq < ? AND (change_seq, call_id, tenant, attempt) > (?, ?, ?, ?)",
		after.Seq, end.Seq, after.Seq, after.Key.ID, after.Key.Tenant, int32(after.Key.Attempt))
	if tenant != "" {
		w.and("tenant = ?", tenant)
	}
	rows, err := s.selectRows(ctx, Brief, w, "change_seq, call_id, tenant, attempt", limit)
	if err != nil {
		return nil, after, false, failure("reading changes", err)
	}
	if len(rows) < limit {
		return recordsOf(rows), end, false, nil
	}
	last := rows[limit-1]
	return recordsOf(rows), ChangeCursor{last.change, last.record.Key}, true, nil
}
