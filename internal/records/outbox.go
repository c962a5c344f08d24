package records

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/callfold/callfold/internal/call"
)

var (
	beginShipmentTry = statement("begin_try")
	getShipment      = statement("get_shipment")
	endShipment      = statement("end_shipment")
	findRetired      = statement("find_retired")
)

// A Shipment is a set of outbox batches that was frozen before its first try, so that its ID always
// names the same facts. There is at most one at a time.
type Shipment struct {
	ID uuid.UUID
	// Facts leaves out those of calls that have expired in ClickHouse, or whose first row retention dropped.
	Facts []call.Fact
	// Try counts from 1. Any part of an earlier try may have landed, and its sender may still be alive.
	Try uint32
	// RebuiltUntil is as in UpkeepState.
	RebuiltUntil time.Time
}

// Ship freezes a shipment of about maxFacts, unless one is still under way, passes it to send, and
// deletes it if that succeeds. It returns how many facts left the outbox: none if it is empty or
// another process is shipping.
func (s *Store) Ship(ctx context.Context, maxFacts int, send func(context.Context, Shipment) error) (int, error) {
	var waiting bool
	if err := s.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM callfold.outbox) OR EXISTS (SELECT FROM callfold.shipment)").Scan(&waiting); err != nil || !waiting {
		return 0, failure("reading the outbox", err)
	}
	shipment, err := s.beginTry(ctx, maxFacts)
	if err != nil || shipment.Try == 0 {
		return 0, failure("freezing a shipment", err)
	}
	var shipped int
	var sendErr error
	err = s.inTx(ctx, func(tx pgx.Tx) error {
		state, retired, err := lockShipping(ctx, tx)
		if err != nil {
			return err
		}
		var batch int64
		var body []byte
		rows, _ := tx.Query(ctx, getShipment, shipment.ID.String(), int64(shipment.Try))
		if _, err = pgx.ForEachRow(rows, []any{&batch, &body}, func() (err error) {
			if shipment.Facts, err = decodeFacts(shipment.Facts, body); err != nil {
				return fmt.Errorf("batch %d: %w", batch, err)
			}
			return nil
		}); err != nil {
			return err
		}
		if len(shipment.Facts) == 0 {
			// Either a later try has begun, or an operator has deleted the batches.
			_, err = tx.Exec(ctx, "DELETE FROM callfold.shipment WHERE id = $1 AND try = $2", shipment.ID.String(), int64(shipment.Try))
			return err
		}
		shipped, shipment.RebuiltUntil = len(shipment.Facts), state.RebuiltUntil
		shipment.Facts = slices.DeleteFunc(shipment.Facts, func(f call.Fact) bool { return f.Call.StartedAt.AsTime().Before(state.ExpiredBefore) })
		if retired {
			if shipment.Facts, err = withoutRetired(ctx, tx, shipment.Facts); err != nil {
				return err
			}
		}
		if sendErr = keepLocks(ctx, tx, func(ctx context.Context) error { return send(ctx, shipment) }); sendErr == nil {
			_, err = tx.Exec(ctx, endShipment)
		}
		return err
	})
	if err := errors.Join(sendErr, failure("shipping facts", err)); err != nil {
		return 0, err
	}
	return shipped, nil
}

// beginTry commits the shipment's ID and the number of this try, so that whoever comes next knows
// that it may have been sent. Try is 0 if another process holds LockShip.
func (s *Store) beginTry(ctx context.Context, maxFacts int) (shipment Shipment, err error) {
	err = s.inTx(ctx, func(tx pgx.Tx) error {
		if locked, err := tryLock(ctx, tx, LockShip); err != nil || !locked {
			return err
		}
		err := tx.QueryRow(ctx, beginShipmentTry, uuid.NewString(), maxFacts).Scan(&shipment.ID, &shipment.Try)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil // another process has just shipped all there was
		}
		return err
	})
	return shipment, err
}

// withoutRetired drops the facts of calls whose first row retention has dropped. ClickHouse still
// counts that row, and there is nothing left to take it back with.
func withoutRetired(ctx context.Context, q querier, facts []call.Fact) ([]call.Fact, error) {
	keys := make([]call.Key, len(facts))
	for i := range facts {
		keys[i] = keyOfFact(&facts[i])
	}
	tenants, ids, attempts := splitKeys(keys)
	var n int
	rows, _ := q.Query(ctx, findRetired, tenants, ids, attempts)
	_, err := pgx.ForEachRow(rows, []any{&n}, func() error {
		facts[n-1].Call = nil
		return nil
	})
	return slices.DeleteFunc(facts, func(f call.Fact) bool { return f.Call == nil }), err
}

func keyOfFact(f *call.Fact) call.Key {
	return call.Key{Tenant: f.Call.Tenant, ID: f.Call.CallId, Attempt: f.Call.Attempt}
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
