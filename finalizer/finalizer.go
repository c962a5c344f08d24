// Package finalizer moves calls that are due from Redis to their rows in PostgreSQL, and the facts of
// those writes from the outbox to ClickHouse. Any number of finalizers may share the same stores.
package finalizer

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
	"github.com/callfold/callfold/statecache"
)

// Options configures a Finalizer.
type Options struct {
	Policy call.Policy
	// Interval is the time between flushes while there is no backlog.
	Interval time.Duration
	// Writers is how many flushes run at once under load, each over its own shards.
	Writers int
	// Now is the clock.
	Now func() time.Time
}

// Stats counts what one process has done.
type Stats struct {
	Inserted, Updated, Shipped atomic.Int64
	// SetAside counts the tries at which a call could not be stored.
	SetAside atomic.Int64
}

// Finalizer writes calls and ships facts.
type Finalizer struct {
	Stats Stats

	opts  Options
	cache *statecache.Cache
	store *records.Store
	views *mviews.Store
	// wrote wakes the shipper, and awaited tells it that a flush is waiting.
	wrote, awaited chan struct{}
	// early is how often the shipper may cut its pause short for a flush.
	early *rate.Limiter
	// busyAt is when there was last enough to write for every writer to take part, in Unix microseconds.
	busyAt atomic.Int64
	// migrated is set once ClickHouse has its schema. Only the shipper touches it.
	migrated bool
}

// New returns a Finalizer, which does nothing until Run or Flush is called.
func New(cache *statecache.Cache, store *records.Store, views *mviews.Store, opts Options) *Finalizer {
	return &Finalizer{
		opts: opts, cache: cache, store: store, views: views,
		wrote: make(chan struct{}, 1), awaited: make(chan struct{}, 1), early: rate.NewLimiter(earlyShipments, earlyBurst),
	}
}

// Run works until ctx ends. It outlasts any store being down, and stopping it at any point loses nothing.
func (f *Finalizer) Run(ctx context.Context) error {
	var g errgroup.Group
	for writer := range f.opts.Writers {
		g.Go(func() error { return repeat(ctx, "writing calls", f.opts.Interval, nil, f.writer(writer)) })
	}
	g.Go(func() error { return repeat(ctx, "shipping facts", shipPoll, f.wrote, f.ship) })
	g.Go(func() error { return repeat(ctx, "recalling open calls", recallEvery, nil, f.recaller()) })
	g.Go(func() error { return repeat(ctx, "freeing stalled locks", stepTimeout/2, nil, f.evict) })
	return g.Wait()
}

const (
	// stepTimeout frees a loop from a connection that has stalled.
	stepTimeout = 25 * time.Second
	// retryDelay is the wait after a failed step.
	retryDelay = 500 * time.Millisecond
)

// repeat runs step every interval, when woken, and at once while it says that there is more.
// It logs when a run of failures begins and ends.
func repeat(ctx context.Context, job string, interval time.Duration, wake <-chan struct{}, step func(context.Context) (more bool, err error)) error {
	for failing := false; ; {
		next, woken := time.After(interval), wake
		stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
		more, err := step(stepCtx)
		cancel()
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // stopping is how the loop is meant to end
		case err != nil && !failing:
			slog.Warn(job+" failed, and will be tried again", "error", err)
		case err == nil && failing:
			slog.Info(job + " works again")
		}
		if failing = err != nil; failing {
			next, woken = time.After(retryDelay), nil
		} else if more {
			continue
		}
		select {
		case <-ctx.Done():
			return nil
		case <-next:
		case <-woken:
		}
	}
}
