package ingest

import (
	"context"
	"sync"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
)

const (
	// A group stops taking more requests at either size, which bounds how long one holds up the sink.
	groupReports = 4096
	groupBytes   = 4 << 20
	// The queue is full at either size. Past it, waiting would only add to the delay.
	maxGroups     = 64
	maxQueueBytes = 64 << 20
	// reportWeight is about the memory that a decoded report holds beside its text.
	reportWeight = 512
	// commitTimeout frees the queue from a sink that has stalled.
	commitTimeout = 10 * time.Second
)

var errQueueFull = &problem.Error{Kind: problem.Exhausted, Message: "too many reports are waiting; try again shortly", RetryAfter: 250 * time.Millisecond}

// A Batcher is a Sink that gathers concurrent requests into one call to another. It has no timer: it
// sends what queued while the last call was in flight, so it adds no delay when it is idle.
type Batcher struct {
	sink     Sink
	parallel int

	mu       sync.Mutex
	queue    []*group
	bytes    int // in the queue
	draining int
}

type group struct {
	reports []call.Report
	bytes   int
	done    chan struct{}
	err     error
}

// NewBatcher returns a Batcher with up to parallel calls to the sink in flight.
func NewBatcher(sink Sink, parallel int) *Batcher {
	return &Batcher{sink: sink, parallel: parallel}
}

// Append returns when the group that the reports joined is durable. If ctx ends first, they may still become so.
func (b *Batcher) Append(ctx context.Context, reports []call.Report) error {
	g := b.join(reports)
	if g == nil {
		return errQueueFull
	}
	select {
	case <-g.done:
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *Batcher) join(reports []call.Report) *group {
	bytes := weightOf(reports)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bytes >= maxQueueBytes {
		return nil
	}
	if n := len(b.queue); n == 0 || len(b.queue[n-1].reports) >= groupReports || b.queue[n-1].bytes >= groupBytes {
		if n == maxGroups {
			return nil
		}
		b.queue = append(b.queue, &group{done: make(chan struct{})})
	}
	g := b.queue[len(b.queue)-1]
	g.reports = append(g.reports, reports...)
	g.bytes += bytes
	b.bytes += bytes
	if b.draining < b.parallel {
		b.draining++
		go b.drain()
	}
	return g
}

func (b *Batcher) drain() {
	for g := b.next(); g != nil; g = b.next() {
		ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
		g.err = b.sink.Append(ctx, g.reports)
		cancel()
		close(g.done)
	}
}

func (b *Batcher) next() *group {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 {
		b.draining--
		return nil
	}
	g := b.queue[0]
	b.queue[0], b.queue = nil, b.queue[1:]
	b.bytes -= g.bytes
	return g
}

func weightOf(reports []call.Report) (bytes int) {
	for i := range reports {
		bytes += weight(&reports[i])
	}
	return bytes
}

// weight estimates the memory that a report holds. Measuring it exactly would cost as much as validating it.
func weight(r *call.Report) int {
	const item = 128
	m := r.Msg
	n := reportWeight + len(m.Transcript) + len(m.Summary) + len(m.RecordingUrl) +
		item*(len(m.Turns)+len(m.Events)+len(m.Labels)+len(m.Numbers)+len(m.Costs)+len(m.Clear))
	for _, t := range m.Turns {
		n += len(t.Text)
	}
	for _, e := range m.Events {
		n += len(e.Text)
	}
	for _, label := range m.Labels {
		n += len(label)
	}
	if r.Config != nil {
		n += 2 * r.Config.Size // it is held decoded
	}
	return n
}
