package records

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/callfold/callfold/internal/call"
)

var freezeShipment = statement("freeze_shipment")

// A Shipment is a set of outbox batches that was frozen before its first try, so that its ID always
// names the same facts. There is at most one at a time.
type Shipment struct {
	ID    uuid.UUID
	Facts []call.Fact
	// Age is the time since it was frozen. It may have been tried at any point since.
	Age time.Duration
}

// Ship freezes a shipment of about maxFacts, unless one is still under way, passes it to send, and
// deletes it if that succeeds. It returns how many facts were shipped: none if the outbox is empty or
// another process is shipping.
func (s *Store) Ship(ctx context.Context, maxFacts int, send func(context.Context, Shipment) error) (int, error) {
	var waiting bool
	if err := s.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM callfold.outbox)").Scan(&waiting); err != nil || !waiting {
		return 0, failure("reading the outbox", err)
	}
	err := s.ifShipper(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, freezeShipment, uuid.NewString(), maxFacts)
		return err
	})
	if err != nil {
		return 0, failure("freezing a shipment", err)
	}
	var shipment Shipment
	var sendErr error
	err = s.ifShipper(ctx, func(tx pgx.Tx) (err error) {
		if shipment, err = frozenShipment(ctx, tx); err != nil || len(shipment.Facts) == 0 {
			return err
		}
		if sendErr = send(ctx, shipment); sendErr == nil {
			_, err = tx.Exec(ctx, "DELETE FROM callfold.outbox WHERE shipment IS NOT NULL")
		}
		return err
	})
	if err := errors.Join(sendErr, failure("shipping facts", err)); err != nil {
		return 0, err
	}
	return len(shipment.Facts), nil
}

// ifShipper runs do in a transaction that holds LockShip, unless another has it.
func (s *Store) ifShipper(ctx context.Context, do func(pgx.Tx) error) error {
	return s.inTx(ctx, func(tx pgx.Tx) error {
		var locked bool
		batch := new(pgx.Batch)
		batch.Queue(beginWrite)
		batch.Queue("SELECT pg_try_advisory_xact_lock($1, $2)", classJob, int32(LockShip)).QueryRow(func(r pgx.Row) error { return r.Scan(&locked) })
		if err := tx.SendBatch(ctx, batch).Close(); err != nil || !locked {
			return err
		}
		return do(tx)
	})
}

func frozenShipment(ctx context.Context, tx pgx.Tx) (s Shipment, err error) {
	var seconds float64
	var body []byte
	rows, _ := tx.Query(ctx, `SELECT shipment, extract(epoch FROM clock_timestamp() - frozen_at)::float8, body
		FROM callfold.outbox WHERE shipment IS NOT NULL ORDER BY id`)
	_, err = pgx.ForEachRow(rows, []any{&s.ID, &seconds, &body}, func() (err error) {
		s.Facts, err = decodeFacts(s.Facts, body)
		return err
	})
	s.Age = time.Duration(seconds * float64(time.Second))
	return s, err
}

// Outbox describes the facts that ClickHouse does not have yet.
type Outbox struct {
	Facts int64
	// First and Last are the lowest and highest ids of its batches, or 0 if it is empty.
	First, Last int64
	// Since is when the longest overdue of its writes came due. It is zero if the outbox is empty.
	Since time.Time
}

// Outbox returns the state of the outbox.
func (s *Store) Outbox(ctx context.Context) (Outbox, error) {
	var o Outbox
	var since pgtype.Timestamptz
	err := s.pool.QueryRow(ctx, `SELECT coalesce(sum(facts), 0), coalesce(min(id), 0), coalesce(max(id), 0), min(due_at)
		FROM callfold.outbox`).Scan(&o.Facts, &o.First, &o.Last, &since)
	o.Since = since.Time
	return o, failure("reading the outbox", err)
}
