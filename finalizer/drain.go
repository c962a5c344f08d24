package finalizer

import "context"

// ShipOutbox returns once the facts that are in the outbox are counted, whether it ships them or a server
// does. It is for commands that write calls themselves: it needs no state cache, and must not be called beside Run.
func (f *Finalizer) ShipOutbox(ctx context.Context) error {
	mark, err := f.store.Outbox(ctx)
	if err != nil {
		return err
	}
	return until(ctx, func() (bool, error) {
		if _, err := f.ship(ctx); err != nil {
			return false, err
		}
		outbox, err := f.store.Outbox(ctx)
		return outbox.First == 0 || outbox.First > mark.Last, err
	})
}
