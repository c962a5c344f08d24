package finalizer

import (
	"context"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
)

// Drain returns once the facts that are in the outbox now are counted, whether it ships them or a server does.
func Drain(ctx context.Context, store *records.Store, views *mviews.Store) error {
	ship := func() error {
		_, err := Ship(ctx, store, views)
		return err
	}
	// Once even if the outbox is empty, to end a shipment whose batches an operator has deleted.
	if err := ship(); err != nil {
		return err
	}
	return awaitOutbox(ctx, store, ship)
}

// awaitOutbox calls step until every batch that is in the outbox now has left it.
func awaitOutbox(ctx context.Context, store *records.Store, step func() error) error {
	mark, err := store.Outbox(ctx)
	if err != nil || mark.First == 0 {
		return err
	}
	return until(ctx, func() (bool, error) {
		if err := step(); err != nil {
			return false, err
		}
		outbox, err := store.Outbox(ctx)
		return outbox.First == 0 || outbox.First > mark.Last, err
	})
}
