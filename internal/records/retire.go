package records

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
)

var (
	listMonths    = statement("list_months")
	markRetired   = statement("mark_retired")
	forgetRetired = statement("forget_retired")
)

const (
	// forgetBatch keeps each delete short, since a shipper may be waiting for one of its rows.
	forgetBatch = 10_000
	// lockNotAvailable is PostgreSQL's code for a lock timeout.
	lockNotAvailable = "55P03"
)

// ErrMonthInUse means that a month was not dropped, because its calls are being read or written.
var ErrMonthInUse = errors.New("the month is in use")

// Months lists the partitions of calls, the oldest first.
func (s *Store) Months(ctx context.Context) ([]time.Time, error) {
	rows, _ := s.pool.Query(ctx, listMonths)
	months, err := pgx.CollectRows(rows, pgx.RowTo[time.Time])
	return months, failure("listing partitions", err)
}

// OpenCallsOf counts the calls of a month that have no outcome.
func (s *Store) OpenCallsOf(ctx context.Context, month time.Time) (n int64, err error) {
	err = s.pool.QueryRow(ctx, "SELECT count(*) FROM callfold.calls WHERE month = $1::text::date AND heard_at IS NOT NULL",
		month.Format(time.DateOnly)).Scan(&n)
	return n, failure("counting open calls", err)
}

// Starts returns the first and last start among a month's calls. They are zero if it has none.
func (s *Store) Starts(ctx context.Context, month time.Time) (first, last time.Time, err error) {
	err = s.pool.QueryRow(ctx, "SELECT min(started_at), max(started_at) FROM callfold.calls WHERE month = $1::text::date",
		month.Format(time.DateOnly)).Scan((*zeronull.Timestamptz)(&first), (*zeronull.Timestamptz)(&last))
	return first, last, failure("reading a partition", err)
}

// MarkMonth leaves a mark for each of a month's calls that changed since a cursor, and returns a cursor
// up to which the marks are right. They have no effect until DropMonth, and a repeat is harmless.
func (s *Store) MarkMonth(ctx context.Context, month time.Time, since ChangeCursor) (ChangeCursor, error) {
	end, err := s.ChangesEnd(ctx)
	if err != nil {
		return end, err
	}
	_, err = s.pool.Exec(ctx, markRetired, pgx.QueryExecModeExec, month.Format(time.DateOnly), since.Seq)
	return end, failure("marking calls as retired", err)
}

// DropMonth drops a partition and puts its marks in force, in one transaction. The outbox must have been
// shipped since MarkMonth returned marked. If a call has changed since, or has no outcome, or a long query
// is reading calls, it drops nothing and returns ErrMonthInUse.
func (s *Store) DropMonth(ctx context.Context, month time.Time, marked ChangeCursor) error {
	day, inUse := month.Format(time.DateOnly), false
	partition := pgx.Identifier{"callfold", month.Format("calls_2006_01")}.Sanitize()
	err := s.inTx(ctx, func(tx pgx.Tx) error {
		batch := new(pgx.Batch)
		batch.Queue(beginWrite)
		// Every reader and writer queues behind this request, so it gives up soon.
		batch.Queue("SET LOCAL lock_timeout = '500ms'")
		batch.Queue("LOCK TABLE ONLY callfold.calls IN ACCESS EXCLUSIVE MODE")
		if err := tx.SendBatch(ctx, batch).Close(); err != nil {
			return err
		}
		err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+partition+" WHERE heard_at IS NOT NULL) OR EXISTS (SELECT FROM "+partition+
			" WHERE change_seq >= $1)", pgx.QueryExecModeExec, marked.Seq).Scan(&inUse)
		if err != nil || inUse {
			return err
		}
		if _, err = tx.Exec(ctx, "DROP TABLE "+partition); err == nil {
			_, err = tx.Exec(ctx, "INSERT INTO callfold.retired_months (month) VALUES ($1::text::date) ON CONFLICT DO NOTHING", day)
		}
		return err
	})
	if refusal, ok := errors.AsType[*pgconn.PgError](err); inUse || (ok && refusal.Code == lockNotAvailable) {
		return ErrMonthInUse
	}
	s.months.Delete(month)
	return failure("dropping "+partition, err)
}

// ForgetRetired removes the marks of calls that ClickHouse no longer holds either.
func (s *Store) ForgetRetired(ctx context.Context, startedBefore time.Time) error {
	for {
		tag, err := s.pool.Exec(ctx, forgetRetired, startedBefore, forgetBatch)
		if err != nil || tag.RowsAffected() == 0 {
			return failure("removing the marks of expired calls", err)
		}
	}
}
