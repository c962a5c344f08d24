package finalizer

import (
	"context"
	"time"

	"github.com/callfold/callfold/internal/call"
)

// recallEvery is how long a checkpointed call can stay forgotten after Redis was wiped.
const recallEvery = time.Minute

// recall puts stored calls that have no outcome back into Redis if it has lost them, so that they still time out.
func (f *Finalizer) recall(ctx context.Context) (more bool, err error) {
	var after *call.Record
	for {
		open, err := f.store.ListOpen(ctx, after, batchCalls)
		if err != nil || len(open) == 0 {
			return false, err
		}
		keys := make([]call.Key, len(open))
		for i, r := range open {
			keys[i] = r.Key
		}
		entries, err := f.cache.Read(ctx, keys)
		if err != nil {
			return false, err
		}
		var forgotten []*call.Record
		for i := range entries {
			if !entries[i].Exists() {
				forgotten = append(forgotten, open[i])
			}
		}
		if err := f.cache.Recall(ctx, forgotten, f.opts.Now()); err != nil {
			return false, err
		}
		after = open[len(open)-1]
	}
}
