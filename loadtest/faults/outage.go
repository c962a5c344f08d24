package faults

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/loadtest/workload"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// An Outage is one store being down under steady traffic, with every setting at its default.
type Outage struct {
	Setup
	// Store is Postgres or ClickHouse.
	Store  Store
	Length time.Duration
	// Rate is reports a second of the conversation workload.
	Rate int
}

// Recovery is how the backlog of an outage was worked off, while traffic went on.
type Recovery struct {
	Store Store `json:"store"`
	// ReportsPerSecond were acknowledged while the store was down.
	ReportsPerSecond float64 `json:"reports_per_second"`
	// Backlog is the calls that were due and the facts that were unshipped when the store was back.
	Backlog int64 `json:"backlog"`
	// DrainSeconds ran from then until the counters were less than a second behind.
	OutageSeconds float64 `json:"outage_seconds"`
	DrainSeconds  float64 `json:"drain_seconds"`
	// Ratio is how many times faster the backlog drained than it built.
	Ratio float64 `json:"ratio"`
}

// warmUp is how much of the workload is sent at once beforehand, so that calls end as fast as they start.
const warmUp = 2 * time.Minute

// MeasureOutage kills the store, starts it again, and times the recovery.
func MeasureOutage(ctx context.Context, o Outage) (_ Recovery, err error) {
	if (o.Store != Postgres && o.Store != ClickHouse) || o.Length <= 0 || o.Rate < 1 {
		return Recovery{}, errors.New("an outage is of postgres or clickhouse, with a length and a rate above 0")
	}
	spec := workload.Default(workload.Conversation, time.Now().Add(-warmUp))
	const defaultRate = 7000 // of workload.Default
	spec.CallsPerSecond *= float64(o.Rate) / defaultRate
	generator, err := workload.New(spec)
	if err != nil {
		return Recovery{}, err
	}
	r, err := startRig(ctx, o.Setup, false)
	if err != nil {
		return Recovery{}, err
	}
	defer func() { err = errors.Join(err, r.stop()) }()

	var warm, done atomic.Bool
	reports := func(yield func(*pb.Report) bool) {
		for send := range generator.Stream(math.MaxInt32) {
			warm.Store(send.At().Sub(spec.Start) > warmUp)
			if done.Load() || !yield(send.Report()) {
				return
			}
		}
	}
	var recovery Recovery
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.send(ctx, reports, o.Rate, func() bool { return !warm.Load() }) })
	group.Go(func() (err error) {
		defer done.Store(true)
		if err := await(ctx, "the warm-up", func() bool { return warm.Load() && r.caughtUp(ctx) }); err != nil {
			return err
		}
		recovery, err = r.outage(ctx, o)
		return err
	})
	err = group.Wait()
	return recovery, err
}

func (r *rig) outage(ctx context.Context, o Outage) (Recovery, error) {
	fmt.Fprintf(r.Progress, "killing %s for %s\n", o.Store, o.Length)
	began, acked := time.Now(), r.acked.Load()
	if err := kill(o.Store)(ctx, r, dice{hold: o.Length}); err != nil {
		return Recovery{}, err
	}
	back := time.Now()
	result := Recovery{Store: o.Store, OutageSeconds: back.Sub(began).Seconds()}
	result.ReportsPerSecond = float64(r.acked.Load()-acked) / result.OutageSeconds
	if err := await(ctx, "the backlog to be read", func() (ok bool) { result.Backlog, _, ok = r.behind(ctx); return ok }); err != nil {
		return result, err
	}
	err := await(ctx, "the backlog to drain", func() bool { return r.caughtUp(ctx) })
	result.DrainSeconds = time.Since(back).Seconds()
	result.Ratio = result.OutageSeconds / result.DrainSeconds
	return result, err
}

// behind returns the work that waits, and for how long the oldest of it has.
func (r *rig) behind(ctx context.Context) (backlog int64, lag time.Duration, ok bool) {
	due, cacheErr := r.cache.Backlog(ctx, time.Now())
	outbox, storeErr := r.store.Outbox(ctx)
	if lag = time.Since(due.Since); outbox.Facts > 0 {
		lag = max(lag, time.Since(outbox.Since))
	}
	return due.Calls + outbox.Facts, lag, cacheErr == nil && storeErr == nil
}

func (r *rig) caughtUp(ctx context.Context) bool {
	_, lag, ok := r.behind(ctx)
	return ok && lag < time.Second
}
