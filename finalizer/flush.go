package finalizer

import (
	"context"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/statecache"
)

// waitPoll is how often a flush looks whether its facts have landed.
const waitPoll = 20 * time.Millisecond

// Flush writes those of the calls that have hung up or were revised, and returns once they are counted.
// With no keys, it waits for every write that is already due.
func (f *Finalizer) Flush(ctx context.Context, keys []call.Key) error {
	if len(keys) == 0 {
		began := f.opts.Now()
		if err := until(ctx, func() (bool, error) {
			backlog, err := f.cache.Backlog(ctx, began)
			return backlog.Calls == 0, err
		}); err != nil {
			return err
		}
	}
	seen := make(map[call.Key]bool, len(keys))
	keys = slices.DeleteFunc(slices.Clone(keys), func(k call.Key) bool {
		repeated := seen[k]
		seen[k] = true
		return repeated
	})
	var refused []call.Key
	for chunk := range slices.Chunk(keys, batchCalls) {
		now := f.opts.Now()
		entries, err := f.cache.Read(ctx, chunk)
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e statecache.Entry) bool { return !e.Pending() })
		aside, err := f.write(ctx, entries, now, true)
		if err != nil {
			return err
		}
		refused = append(refused, aside...)
	}
	// Whoever wrote these calls has committed by now, so their facts are in the outbox or past it.
	err := awaitOutbox(ctx, f.store, func() error {
		signal(f.awaited)
		return nil
	})
	if err == nil && len(refused) > 0 {
		return problem.New(problem.Conflict, "%d of these calls, among them %q, could not be stored and are set aside; `callfold set-aside list` says why",
			len(refused), refused[0].ID)
	}
	return err
}

func until(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(waitPoll):
		}
	}
}

// CountedUpTo returns a time such that every write that was due before it is counted in ClickHouse.
func (f *Finalizer) CountedUpTo(ctx context.Context) (time.Time, error) {
	// Redis first: a write is in the outbox before it stops being due.
	backlog, err := f.cache.Backlog(ctx, f.opts.Now())
	if err != nil {
		return time.Time{}, err
	}
	outbox, err := f.store.Outbox(ctx)
	if outbox.Facts > 0 && outbox.Since.Before(backlog.Since) {
		return outbox.Since, err
	}
	return backlog.Since, err
}
