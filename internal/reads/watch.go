package reads

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

const (
	// watchGap lets changes gather, so that a busy watch costs a few reads a second.
	watchGap = 100 * time.Millisecond
	// watchBacklog is how many changed calls may wait for a slow watcher before it is dropped.
	watchBacklog = 200_000
)

// WatchCalls sends each call that matches the filter whenever it changes.
func (s *Calls) WatchCalls(req *pb.WatchCallsRequest, stream pb.CallService_WatchCallsServer) error {
	p, filter, err := authorize(stream.Context(), req.Filter)
	if err != nil {
		return err
	}
	ctx, drop := context.WithCancelCause(stream.Context())
	defer drop(nil)
	w := &watcher{filter: filter, pending: map[call.Key]struct{}{}, wake: make(chan struct{}, 1), drop: drop}
	if err := s.hub.add(ctx, w); err != nil {
		return err
	}
	defer s.hub.remove(w)
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.wake:
		}
		gap := time.After(watchGap)
		for keys := range slices.Chunk(s.hub.take(w), maxPage) {
			found, err := s.load(stream.Context(), keys, records.Whole)
			if err != nil {
				return err
			}
			for _, r := range found {
				if r == nil {
					continue
				}
				if c := r.Call(); filter.Matches(c) {
					if err := stream.Send(&pb.WatchCallsResponse{Call: show(p, c)}); err != nil {
						return err
					}
				}
			}
		}
		<-gap
	}
}

type watcher struct {
	filter  *call.Filter
	pending map[call.Key]struct{} // guarded by the hub's lock
	wake    chan struct{}
	drop    context.CancelCauseFunc
}

// A hub shares one Redis subscription among a process's watchers, and has none while there are none.
type hub struct {
	cache *statecache.Cache

	mu           sync.Mutex
	subscription *statecache.Subscription
	watchers     map[*watcher]struct{}
}

func (h *hub) add(ctx context.Context, w *watcher) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.subscription == nil {
		subscription, err := h.cache.Subscribe(ctx)
		if err != nil {
			return err
		}
		h.subscription, h.watchers = subscription, map[*watcher]struct{}{}
		go h.listen(subscription)
	}
	h.watchers[w] = struct{}{}
	return nil
}

func (h *hub) remove(w *watcher) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if delete(h.watchers, w); len(h.watchers) == 0 {
		h.unsubscribe()
	}
}

func (h *hub) unsubscribe() {
	if h.subscription != nil {
		_ = h.subscription.Close() // the connection is gone either way
		h.subscription = nil
	}
}

func (h *hub) take(w *watcher) []call.Key {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer clear(w.pending)
	return slices.Collect(maps.Keys(w.pending))
}

func (h *hub) listen(subscription *statecache.Subscription) {
	for {
		keys, err := subscription.Next(context.Background())
		if !h.deliver(subscription, keys, err) {
			return
		}
	}
}

// deliver passes on what a subscription heard, and reports whether to go on listening to it.
func (h *hub) deliver(from *statecache.Subscription, keys []call.Key, err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.subscription != from {
		return false
	}
	for w := range h.watchers {
		// Changes may have been missed, so the watch ends and does not go on as if nothing had happened.
		if err != nil {
			w.drop(err)
		} else {
			w.note(keys)
		}
	}
	if err != nil {
		h.unsubscribe()
	}
	return err == nil
}

func (w *watcher) note(keys []call.Key) {
	if len(w.pending) > watchBacklog {
		w.drop(problem.New(problem.Exhausted, "the watch fell more than %d calls behind; read faster or narrow it", watchBacklog))
		return
	}
	for _, key := range keys {
		if w.filter.Covers(key) {
			w.pending[key] = struct{}{}
		}
	}
	if len(w.pending) > 0 {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}
