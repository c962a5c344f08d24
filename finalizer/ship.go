package finalizer

import (
	"context"
	"time"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
)

const (
	// shipmentFacts bounds one insert, and the memory that it takes here.
	shipmentFacts = 25_000
	// shipPoll finds batches that another process wrote and did not live to ship.
	shipPoll = 250 * time.Millisecond
	// shipGap is the least time between inserts, since each makes parts that ClickHouse must merge.
	shipGap = 200 * time.Millisecond
)

func (f *Finalizer) wakeShipper() {
	select {
	case f.wrote <- struct{}{}:
	default:
	}
}

// ship sends one shipment. ClickHouse gets its schema here, not at start, so that it may be down then.
func (f *Finalizer) ship(ctx context.Context) (more bool, err error) {
	if !f.migrated {
		if err := f.store.Exclusive(ctx, records.LockClickHouse, func() error { return f.views.Migrate(ctx) }); err != nil {
			return false, err
		}
		f.migrated = true
	}
	gap := time.After(shipGap)
	shipped, err := f.store.Ship(ctx, shipmentFacts, func(ctx context.Context, s records.Shipment) error {
		return f.views.Ship(ctx, mviews.Shipment{ID: s.ID, Facts: s.Facts})
	})
	f.Stats.Shipped.Add(int64(shipped))
	if shipped > 0 && shipped < shipmentFacts {
		select {
		case <-gap:
		case <-ctx.Done():
		}
	}
	return shipped >= shipmentFacts, err
}
