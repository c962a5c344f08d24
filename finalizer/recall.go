package finalizer

import (
	"context"
	"log/slog"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// recallEvery is how long a checkpointed call can stay forgotten after Redis was wiped.
const recallEvery = time.Minute

// recaller returns a step that puts a page of stored calls that have no outcome back into Redis, if it
// has lost them, so that they still time out.
func (f *Finalizer) recaller() func(context.Context) (more bool, err error) {
	var after records.OpenCall
	return func(ctx context.Context) (bool, error) {
		open, err := f.store.OpenCalls(ctx, after, batchCalls)
		if err != nil {
			return false, err
		}
		keys := make([]call.Key, len(open))
		for i, c := range open {
			keys[i] = c.Key
		}
		known, err := f.cache.Known(ctx, keys)
		if err != nil {
			return false, err
		}
		forgotten := map[call.Key]pb.Status{}
		for i, c := range open {
			if !known[i] {
				forgotten[c.Key] = c.Phase
			}
		}
		if err := f.cache.Recall(ctx, forgotten, f.opts.Now()); err != nil {
			return false, err
		}
		if after = (records.OpenCall{}); len(open) == batchCalls {
			after = open[batchCalls-1]
		}
		return len(open) == batchCalls, nil
	}
}

// stalledAfter is longer than stepTimeout, by which a process that still runs gives up by itself.
const stalledAfter = 30 * time.Second

// evict frees the locks of a process that froze while it held them.
func (f *Finalizer) evict(ctx context.Context) (more bool, err error) {
	ended, err := f.store.EndStalled(ctx, stalledAfter)
	if ended > 0 {
		slog.Warn("ended PostgreSQL sessions whose process had stalled while holding locks", "sessions", ended)
	}
	return false, err
}
