package finalizer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/statecache"
)

const (
	// batchCalls bounds one transaction, and with it how long shard locks are held.
	batchCalls = 2048
	// splitCalls is how many calls must be due at once for the writers to share the shards, which they then
	// do for splitTime. Otherwise the first takes all, since every transaction costs a sync and an outbox batch.
	splitCalls, splitTime = 256, 2 * time.Second
)

// writer returns a step that writes the due calls of the nth writer's shards.
func (f *Finalizer) writer(nth int) func(context.Context) (more bool, err error) {
	var all, own []int
	for shard := range call.Shards {
		if all = append(all, shard); shard%f.opts.Writers == nth {
			own = append(own, shard)
		}
	}
	limit := batchCalls
	return func(ctx context.Context) (bool, error) {
		now, shards := f.opts.Now(), own
		switch calm := now.Sub(time.UnixMicro(f.busyAt.Load())); {
		case nth == 0 && calm > splitTime:
			shards = all
		case calm > splitTime+f.opts.Interval: // by now the first has taken over
			return false, nil
		}
		entries, more, err := f.cache.Claim(ctx, shards, now, max(limit/len(shards), 1))
		if err == nil && len(entries) > 0 {
			_, err = f.write(ctx, entries, now, false)
		}
		if more || len(entries)*call.Shards >= splitCalls*len(shards) {
			f.busyAt.Store(f.opts.Now().UnixMicro()) // after the write, which may outlast splitTime
		}
		if ctx.Err() != nil {
			// Large rows or a slow trigger could make the same batch run out of time for ever.
			limit = max(limit/8, 1)
		} else if err == nil {
			limit = min(2*limit, batchCalls)
		}
		return more, err
	}
}

// write stores those of the calls that the policy wants stored, and then tells Redis. If it fails in
// between, the logs are folded into their rows again, which changes nothing. Calls that cannot be
// stored are found by halving, set aside and returned.
func (f *Finalizer) write(ctx context.Context, entries []statecache.Entry, now time.Time, hurry bool) (aside []call.Key, err error) {
	settlements, err := f.decideAndStore(ctx, entries, now, hurry)
	switch {
	case err == nil:
	case !errors.Is(err, errUnfoldable) && !errors.Is(err, records.ErrRefused):
		return nil, err
	case len(entries) == 1:
		settlements = []statecache.Settlement{{Entry: &entries[0], Refusal: err}}
	default:
		if aside, err = f.write(ctx, entries[:len(entries)/2], now, hurry); err != nil {
			return nil, err
		}
		others, err := f.write(ctx, entries[len(entries)/2:], now, hurry)
		return append(aside, others...), err
	}
	for i := range settlements {
		if s := &settlements[i]; s.Refusal != nil {
			// The reason is left out of the log, since a trigger's message may quote the row.
			slog.Error("set a call aside; `callfold set-aside list` says why", "tenant", s.Entry.Key.Tenant, "call_id", s.Entry.Key.ID)
			f.Stats.SetAside.Add(1)
			aside = append(aside, s.Entry.Key)
		}
	}
	return aside, f.cache.Settle(ctx, settlements, now)
}

var errUnfoldable = errors.New("the call cannot be folded")

// decideAndStore is one transaction. A call whose log cannot be read is left out of it.
func (f *Finalizer) decideAndStore(ctx context.Context, entries []statecache.Entry, now time.Time, hurry bool) (_ []statecache.Settlement, err error) {
	defer func() {
		// The call stays due, so a panic would end every process that took it up, again and again.
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w: %v", errUnfoldable, fault)
		}
	}()
	settlements := make([]statecache.Settlement, len(entries))
	readable := make([]*statecache.Settlement, 0, len(entries))
	w := records.Write{Now: now, Due: now, Configs: f.cache.Configs}
	for i := range entries {
		e, s := &entries[i], &settlements[i]
		log, err := e.Log()
		if *s = (statecache.Settlement{Entry: e, Log: log}); err != nil {
			s.Refusal = fmt.Errorf("reading its log in Redis: %w", err)
			continue
		}
		readable, w.Keys = append(readable, s), append(w.Keys, e.Key)
		if !e.Due.IsZero() && e.Due.Before(w.Due) {
			w.Due = e.Due
		}
	}
	w.Decide = func(i int, stored *call.Record) *call.Record {
		s := readable[i]
		if s.Decision = f.opts.Policy.Decide(s.Entry.Key, stored, s.Log, now, hurry); s.Decision.Write {
			return s.Decision.Record
		}
		return nil
	}
	written, err := f.store.Write(ctx, w)
	if err != nil {
		return nil, err
	}
	f.Stats.Inserted.Add(int64(written.Inserted))
	f.Stats.Updated.Add(int64(written.Updated))
	if written.Facts > 0 {
		signal(f.wrote)
	}
	return settlements, nil
}
