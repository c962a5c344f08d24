// Package upkeep keeps ClickHouse true to PostgreSQL, and both no larger than is wanted: it reconciles,
// rebuilds, applies retention and erases. All of it runs beside live traffic, with or without a server.
package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/wait"
	"github.com/callfold/callfold/mviews"
)

const (
	// DefaultSliceCalls bounds how long shipping is paused at a time.
	DefaultSliceCalls = 20_000
	// chunkFacts bounds the facts in memory, and lets one chunk be sent while the next is read.
	chunkFacts = 4_000
	// lockPoll is how often a job looks whether another process has finished its shipment or its upkeep.
	lockPoll = 20 * time.Millisecond
	day      = 24 * time.Hour
)

// A Keeper does upkeep on a pair of stores, one job at a time.
type Keeper struct {
	// SliceCalls is about how many calls are handled under one pause.
	SliceCalls int
	// Progress, if set, is told now and then how many calls of about how many are done.
	Progress func(done, total int64)

	store *records.Store
	views *mviews.Store
	// longestPause is that of the job in hand.
	longestPause time.Duration
}

// New returns a Keeper. PostgreSQL must have its schema.
func New(store *records.Store, views *mviews.Store) *Keeper {
	return &Keeper{SliceCalls: DefaultSliceCalls, store: store, views: views}
}

// alone runs a job once no other process is at upkeep.
func (k *Keeper) alone(ctx context.Context, job func(context.Context) error) error {
	for told := false; ; told = true {
		err := k.store.WithUpkeepLock(ctx, job)
		if !errors.Is(err, records.ErrUpkeepRunning) {
			return err
		}
		if !told {
			slog.Info("waiting, because " + err.Error())
		}
		if err := wait.For(ctx, 10*lockPoll); err != nil {
			return err
		}
	}
}

// prepare makes sure that ClickHouse has been migrated, and returns what is wrong with its tables all the same.
func (k *Keeper) prepare(ctx context.Context, restore bool) (faults []string, err error) {
	k.longestPause = 0
	err = k.store.Exclusive(ctx, records.LockClickHouse, func() error {
		if err := k.views.Migrate(ctx); err != nil {
			return err
		}
		if faults, err = k.views.Live().Faults(ctx); err != nil || len(faults) == 0 || !restore {
			return err
		}
		return k.views.Live().RestoreSchema(ctx)
	})
	return faults, err
}

// paused runs do while shipping is paused everywhere. It ships what is waiting first, so that pauses
// in a row hold no fact up for longer than one of them.
func (k *Keeper) paused(ctx context.Context, do func(context.Context, *records.UpkeepState) error) error {
	for {
		if err := finalizer.Drain(ctx, k.store, k.views); err != nil {
			return err
		}
		err := k.store.ChangeUpkeepState(ctx, func(ctx context.Context, state *records.UpkeepState) error {
			defer func(began time.Time) { k.longestPause = max(k.longestPause, time.Since(began)) }(time.Now())
			return do(ctx, state)
		})
		if !errors.Is(err, records.ErrShipmentUnderWay) {
			return err
		}
	}
}

// kept narrows a span to the months that ClickHouse keeps.
func (k *Keeper) kept(ctx context.Context, span mviews.Slice) (mviews.Slice, error) {
	state, err := k.store.UpkeepState(ctx)
	if state.ExpiredBefore.After(span.From) {
		span.From = state.ExpiredBefore
	}
	return span, err
}

// eachSlice walks a span from its start. do returns how many calls it found.
func (k *Keeper) eachSlice(ctx context.Context, span mviews.Slice, do func(mviews.Slice) (int64, error)) (err error) {
	var done, total int64
	if k.Progress != nil {
		if total, err = k.store.CountCalls(ctx, span.From, span.Until); err != nil {
			return err
		}
	}
	for from := span.From; from.Before(span.Until); {
		until, err := k.store.SliceEnd(ctx, from, span.Until, k.SliceCalls)
		if err != nil {
			return err
		}
		n, err := do(mviews.Slice{From: from, Until: until})
		if err != nil {
			return err
		}
		if done, from = done+n, until; k.Progress != nil {
			k.Progress(done, max(done, total))
		}
	}
	return nil
}

// open takes PostgreSQL's side of a cut, and adds the slice's retired calls to it. Shipping must be paused.
func (k *Keeper) open(ctx context.Context, slice *mviews.Slice) (*records.Slice, error) {
	rows, err := k.store.OpenSlice(ctx, slice.From, slice.Until)
	if err != nil {
		return nil, err
	}
	slice.Retired = nil
	for _, r := range rows.Retired {
		slice.Retired = append(slice.Retired, r.Hash)
	}
	return rows, nil
}

// retiredDigests returns the digests that a slice's retired calls should give.
func retiredDigests(rows *records.Slice) mviews.Digests {
	digests := mviews.Digests{}
	for _, r := range rows.Retired {
		at := mviews.TenantDayOf(r.Tenant, r.StartedAt)
		digests[at] = mviews.Digest{Retired: digests[at].Retired + 1}
	}
	return digests
}

// stream passes a slice's facts to send in chunks, and returns how many there were.
func stream(ctx context.Context, rows *records.Slice, tenants []string, send func(context.Context, []call.Fact) error) (n int64, err error) {
	var sending errgroup.Group
	sending.SetLimit(1)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var chunk []call.Fact
	flush := func() {
		full := chunk
		chunk = nil
		sending.Go(func() error {
			err := send(ctx, full)
			if err != nil {
				stop()
			}
			return err
		})
	}
	err = rows.Facts(ctx, tenants, func(f call.Fact) error {
		if n, chunk = n+1, append(chunk, f); len(chunk) == chunkFacts {
			flush()
		}
		return ctx.Err()
	})
	if err == nil && len(chunk) > 0 {
		flush()
	}
	if sendErr := sending.Wait(); sendErr != nil {
		return n, sendErr
	}
	return n, err
}
