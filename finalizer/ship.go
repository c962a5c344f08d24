package finalizer

import (
	"context"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
)

const (
	// shipmentFacts bounds one insert, and the memory that it takes here.
	shipmentFacts = 25_000
	// shipPoll finds batches that another process wrote and did not live to ship.
	shipPoll = 250 * time.Millisecond
	// shipGap is the least time between inserts, since each costs ClickHouse tens of milliseconds however small it is.
	shipGap = 330 * time.Millisecond
	// earlyShipments is how many more a second may go for a flush that waits, after a first earlyBurst.
	earlyShipments, earlyBurst = 1, 8
)

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// ship sends one shipment. ClickHouse gets its schema here, not at start, so that it may be down then.
func (f *Finalizer) ship(ctx context.Context) (more bool, err error) {
	if !f.migrated {
		if err := Migrate(ctx, f.store, f.views); err != nil {
			return false, err
		}
		f.migrated = true
	}
	gap := time.After(shipGap)
	shipped, err := Ship(ctx, f.store, f.views)
	f.Stats.Shipped.Add(int64(shipped))
	if shipped > 0 && shipped < shipmentFacts {
		f.pause(ctx, gap)
	}
	return shipped >= shipmentFacts, err
}

func (f *Finalizer) pause(ctx context.Context, gap <-chan time.Time) {
	select {
	case <-f.awaited: // the last shipment may have been all that it wanted; if not, it asks again
	default:
	}
	for {
		select {
		case <-f.awaited:
			if !f.early.Allow() {
				continue
			}
		case <-gap:
		case <-ctx.Done():
		}
		return
	}
}

// Migrate brings ClickHouse's schema up to date. Any number of processes may call it at once.
func Migrate(ctx context.Context, store *records.Store, views *mviews.Store) error {
	return store.Exclusive(ctx, records.LockClickHouse, func() error { return views.Migrate(ctx) })
}

// Ship sends one shipment, or finishes one that an earlier try left in doubt, and returns how many facts
// left the outbox. Any process may call it, beside any number of finalizers.
func Ship(ctx context.Context, store *records.Store, views *mviews.Store) (int, error) {
	return store.Ship(ctx, shipmentFacts, func(ctx context.Context, s records.Shipment) error {
		if err := views.Live().Deliver(ctx, mviews.Shipment{ID: s.ID, Facts: s.Facts}, s.Try); err != nil {
			return err
		}
		// A rebuild that is under way has copied these calls already, and will not look at them again.
		copied := slices.DeleteFunc(s.Facts, func(f call.Fact) bool { return !f.Call.StartedAt.AsTime().Before(s.RebuiltUntil) })
		return views.Rebuilt().Deliver(ctx, mviews.Shipment{ID: s.ID, Facts: copied}, s.Try)
	})
}
