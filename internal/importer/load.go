package importer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/wait"
	"github.com/callfold/callfold/mviews"
)

// Counts says what has become of a source's calls so far. It may be read while a load runs.
type Counts struct {
	Added, Updated, Unchanged atomic.Int64
	// Resumed calls were stored by an earlier run that did not finish.
	Resumed atomic.Int64
	// Unfinished calls may still be going on, and are left out. Lost ones stopped long ago, and are stored as LOST.
	Unfinished, Lost atomic.Int64
}

// Calls is how many have been dealt with.
func (c *Counts) Calls() int64 {
	return c.Added.Load() + c.Updated.Load() + c.Unchanged.Load() + c.Resumed.Load() + c.Unfinished.Load()
}

// A Loader stores calls.
type Loader struct {
	Store  *records.Store
	Views  *mviews.Store
	OnBad  func(*BadRow)
	Counts Counts

	migrated bool
}

// ship returns once the facts that are in the outbox are counted. ClickHouse gets its schema here, so that it may be down at first.
func (l *Loader) ship(ctx context.Context) error {
	if !l.migrated {
		if err := finalizer.Migrate(ctx, l.Store, l.Views); err != nil {
			return err
		}
		l.migrated = true
	}
	return finalizer.Drain(ctx, l.Store, l.Views)
}

// shipEvery lets facts gather, since ClickHouse takes large inserts at less cost.
const shipEvery = time.Second

// Load stores the source's finished calls, and returns once they are counted. A repeat changes nothing,
// and after a failure it skips the batches that were stored.
func (l *Loader) Load(ctx context.Context, s *Source) error {
	o := s.opts
	run := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %q %q %q %q %q",
		s.name, s.Mapping, o.Tenant, o.Format, o.Set, o.Statuses, o.Zone, o.DateOrder, o.Decimal, o.Encoding))
	done, err := l.Store.ImportedBatches(ctx, run[:])
	if err != nil {
		return err
	}
	now := time.Now()
	writers, writing := errgroup.WithContext(ctx)
	var queues [lanes]chan *batch
	for lane := range queues {
		queues[lane] = make(chan *batch, 1)
		writers.Go(func() error {
			for b := range queues[lane] {
				if done[b.sum] {
					l.Counts.Resumed.Add(int64(len(b.items)))
				} else if err := l.write(writing, b, now); err != nil {
					return err
				} else if err := l.Store.NoteImportedBatch(writing, run[:], b.sum); err != nil {
					return err
				}
			}
			return nil
		})
	}
	writers.Go(func() error {
		for _, queue := range queues {
			defer close(queue)
		}
		return s.batches(writing, now, 0, l.OnBad, func(b *batch) error {
			select {
			case queues[b.lane] <- b:
				return nil
			case <-writing.Done():
				return writing.Err()
			}
		})
	})
	var shipper errgroup.Group
	shipper.Go(func() error {
		for wait.For(writing, shipEvery) == nil {
			_ = l.ship(ctx) // facts wait in the outbox while ClickHouse is down, and the last try reports it
		}
		return nil
	})
	if err := errors.Join(writers.Wait(), shipper.Wait()); err != nil {
		return err
	}
	if err := l.ship(ctx); err != nil {
		return fmt.Errorf("the calls are stored, and will be counted by a server or by a repeat of this command: %w", err)
	}
	return l.Store.ForgetImport(ctx, run[:])
}

func (l *Loader) write(ctx context.Context, b *batch, now time.Time) error {
	var (
		items   []*item
		own     []*call.Record
		configs map[string]string
		lost    int64
	)
	w := records.Write{Now: time.Now(), Due: time.Now()}
	for _, it := range b.items {
		if r := it.record(now); r != nil {
			items, own, w.Keys = append(items, it), append(own, r), append(w.Keys, it.key)
		}
		for _, r := range it.fields {
			if r.Config != nil && configs[r.Config.Hash] == "" {
				put(&configs, r.Config.Hash, string(r.Config.JSON()))
			}
		}
	}
	w.Decide = func(i int, stored *call.Record) *call.Record {
		next := items[i].merge(own[i], stored)
		if next != nil && next.TimedOut && !items[i].over {
			lost++
		}
		return next
	}
	w.Configs = func(_ context.Context, wanted []*call.Record) ([]string, error) {
		bodies := make([]string, len(wanted))
		for i, r := range wanted {
			bodies[i] = configs[r.State.Config()]
		}
		return bodies, nil
	}
	written, err := l.Store.Write(ctx, w)
	if err != nil {
		return err
	}
	l.Counts.Added.Add(int64(written.Inserted))
	l.Counts.Updated.Add(int64(written.Updated))
	l.Counts.Unchanged.Add(int64(len(items) - written.Inserted - written.Updated))
	l.Counts.Unfinished.Add(int64(len(b.items) - len(items)))
	l.Counts.Lost.Add(lost)
	return nil
}
