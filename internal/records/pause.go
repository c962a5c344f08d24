package records

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
)

// lockUpkeep keeps reconciling, rebuilding and retention apart, in all processes.
const lockUpkeep Lock = 50

// heartbeat is well within the idle time after which begin_write.sql has PostgreSQL take back locks.
const heartbeat = 5 * time.Second

var (
	// ErrShipmentUnderWay means that shipping cannot be paused until a shipment has been finished.
	ErrShipmentUnderWay = errors.New("a shipment is under way")
	// ErrUpkeepRunning means that another process is reconciling, rebuilding or applying retention.
	ErrUpkeepRunning = errors.New("another process is reconciling, rebuilding or applying retention")
)

// UpkeepState is what every shipper must know about upkeep.
type UpkeepState struct {
	// ExpiredBefore, if set, is the start of the oldest month that ClickHouse keeps.
	ExpiredBefore time.Time
	// RebuiltUntil is set while a rebuild is unfinished. Its tables hold the calls that started earlier,
	// and must get their facts too.
	RebuiltUntil time.Time
	// CarriedDays are the days whose counters that rebuild cannot recount.
	CarriedDays []time.Time
}

const selectUpkeepState = `SELECT expired_before, rebuilt_until, carried_days, EXISTS (SELECT FROM callfold.retired_months) FROM callfold.upkeep`

// scanUpkeepState also returns whether retention has ever dropped a month.
func scanUpkeepState(row pgx.Row) (state UpkeepState, retired bool, err error) {
	err = row.Scan((*zeronull.Timestamptz)(&state.ExpiredBefore), (*zeronull.Timestamptz)(&state.RebuiltUntil), &state.CarriedDays, &retired)
	return state, retired, err
}

// UpkeepState returns the state, which only the holder of the upkeep lock changes.
func (s *Store) UpkeepState(ctx context.Context) (UpkeepState, error) {
	state, _, err := scanUpkeepState(s.pool.QueryRow(ctx, selectUpkeepState))
	return state, failure("reading the state of upkeep", err)
}

// lockShipping waits for LockShip.
func lockShipping(ctx context.Context, tx pgx.Tx) (state UpkeepState, retired bool, err error) {
	batch := new(pgx.Batch)
	batch.Queue(beginWrite)
	batch.Queue("SELECT pg_advisory_xact_lock($1, $2)", classJob, int32(LockShip))
	batch.Queue(selectUpkeepState).QueryRow(func(row pgx.Row) (err error) {
		state, retired, err = scanUpkeepState(row)
		return err
	})
	err = tx.SendBatch(ctx, batch).Close()
	return state, retired, err
}

func tryLock(ctx context.Context, tx pgx.Tx, lock Lock) (locked bool, err error) {
	batch := new(pgx.Batch)
	batch.Queue(beginWrite)
	batch.Queue("SELECT pg_try_advisory_xact_lock($1, $2)", classJob, int32(lock)).QueryRow(func(r pgx.Row) error { return r.Scan(&locked) })
	err = tx.SendBatch(ctx, batch).Close()
	return locked, err
}

// keepLocks runs do, which must not use tx, and shows PostgreSQL meanwhile that this process is awake.
// If the transaction is lost, and its locks with it, do's context ends.
func keepLocks(ctx context.Context, tx pgx.Tx, do func(context.Context) error) error {
	held, lose := context.WithCancel(ctx)
	defer lose()
	done, lost := make(chan struct{}), make(chan error, 1)
	go func() {
		defer close(lost)
		for {
			select {
			case <-done:
				return
			case <-time.After(heartbeat):
			}
			if _, err := tx.Exec(ctx, "SELECT"); err != nil {
				lost <- failure("keeping a lock", err)
				lose()
				return
			}
		}
	}()
	err := do(held)
	close(done)
	if cause := <-lost; cause != nil {
		return cause
	}
	return err
}

// ChangeUpkeepState runs do while no process ships and no shipment is half done, so that ClickHouse holds exactly
// what the rows less the outbox add up to. It returns ErrShipmentUnderWay if one is. What do makes of the state
// is committed before shipping resumes.
func (s *Store) ChangeUpkeepState(ctx context.Context, do func(context.Context, *UpkeepState) error) error {
	var result error
	err := s.inTx(ctx, func(tx pgx.Tx) error {
		was, _, err := lockShipping(ctx, tx)
		if err != nil {
			return err
		}
		var frozen bool
		if err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM callfold.shipment)").Scan(&frozen); err != nil {
			return err
		}
		state := was
		if frozen {
			result = ErrShipmentUnderWay
		} else {
			result = keepLocks(ctx, tx, func(ctx context.Context) error { return do(ctx, &state) })
		}
		if result == nil && (!state.ExpiredBefore.Equal(was.ExpiredBefore) || !state.RebuiltUntil.Equal(was.RebuiltUntil)) {
			days := make([]string, len(state.CarriedDays))
			for i, day := range state.CarriedDays {
				days[i] = day.Format(time.DateOnly)
			}
			_, err = tx.Exec(ctx, "UPDATE callfold.upkeep SET expired_before = $1, rebuilt_until = $2, carried_days = $3::text[]::date[]",
				zeronull.Timestamptz(state.ExpiredBefore), zeronull.Timestamptz(state.RebuiltUntil), days)
		}
		return err
	})
	if result != nil {
		return result
	}
	return failure("pausing shipments", err)
}

// WithUpkeepLock runs do unless another process is at upkeep; then it returns ErrUpkeepRunning.
func (s *Store) WithUpkeepLock(ctx context.Context, do func(context.Context) error) error {
	result := ErrUpkeepRunning
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return failure("taking the upkeep lock", err)
	}
	defer endTx(ctx, tx)
	locked, err := tryLock(ctx, tx, lockUpkeep)
	if err != nil {
		return failure("taking the upkeep lock", err)
	}
	if locked {
		result = keepLocks(ctx, tx, do)
	}
	return result
}

// endTx ends a transaction that wrote nothing. If that fails, pgx closes its connection, which ends it too.
func endTx(ctx context.Context, tx pgx.Tx) { _ = tx.Rollback(ctx) }
