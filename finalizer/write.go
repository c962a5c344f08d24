package finalizer

import (
	"context"
	"log/slog"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/statecache"
)

const (
	// batchCalls bounds one transaction, and with it how long shard locks are held.
	batchCalls = 2048
	// unreadableDelay is how long a log that cannot be read is left before the next try.
	unreadableDelay = time.Minute
)

func (f *Finalizer) writeDue(ctx context.Context, shards []int) (more bool, err error) {
	now := f.opts.Now()
	entries, more, err := f.cache.Claim(ctx, shards, now, batchCalls/len(shards))
	if err != nil || len(entries) == 0 {
		return false, err
	}
	return more, f.write(ctx, entries, now, false)
}

// write stores those of the calls that the policy wants stored, and then tells Redis. If it fails in
// between, the logs are folded into their rows again, which changes nothing.
func (f *Finalizer) write(ctx context.Context, entries []statecache.Entry, now time.Time, hurry bool) error {
	settlements := make([]statecache.Settlement, len(entries))
	readable := make([]*statecache.Settlement, 0, len(entries))
	w := records.Write{Now: now, Due: now, Configs: f.cache.Configs}
	for i := range entries {
		e, s := &entries[i], &settlements[i]
		log, err := e.Log()
		if *s = (statecache.Settlement{Entry: e, Log: log}); err != nil {
			slog.Error("leaving a call in Redis", "tenant", e.Key.Tenant, "call_id", e.Key.ID, "error", err)
			s.Decision.Wake = now.Add(unreadableDelay)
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
		return err
	}
	f.Stats.Inserted.Add(int64(written.Inserted))
	f.Stats.Updated.Add(int64(written.Updated))
	if written.Facts > 0 {
		f.wakeShipper()
	}
	return f.cache.Settle(ctx, settlements, now)
}
