package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// An offset cannot pass a record that is not durable, so one tenant at its limit would stop its
// partition for all. Its reports are moved to a topic of their own instead, which a second reader works off.
const (
	waitingSuffix = "-waiting"
	// waitingPatience is how long that reader tries before it moves reports to the back, so that one
	// tenant at a limit does not stop another for good.
	waitingPatience = 10 * time.Second
	// waitingLookup is how often a server looks whether another has created the topic.
	waitingLookup = time.Minute
)

// park reports whether the reports are now durable in the waiting topic.
func (r *reader) park(ctx context.Context, reports []*pb.Report) bool {
	copies := make([]*kgo.Record, len(reports))
	for i, report := range reports {
		value, _ := report.MarshalVT() // it never fails
		// Its timestamp is the present, or the topic's retention could delete a replayed one at once.
		copies[i] = &kgo.Record{Topic: r.waiting.name, Value: value}
	}
	results, ok := r.produce(ctx, &r.waiting, copies)
	if err := results.FirstErr(); !ok || err != nil {
		if ok {
			r.log.Error("a tenant's limit is holding up other tenants' Kafka records, since its own cannot be moved", "to", r.waiting.name, "error", err)
		}
		return false
	}
	select {
	case r.parked <- struct{}{}:
	default:
	}
	return true
}

// awaitWaitingTopic reports whether the topic came to exist before ctx ended. Most installations never need it.
func (r *reader) awaitWaitingTopic(ctx context.Context) bool {
	for {
		if faults, err := r.describe(ctx, r.waiting.name); err == nil && len(faults) == 0 {
			return true
		}
		select {
		case <-r.parked:
			return true
		case <-time.After(waitingLookup):
		case <-ctx.Done():
			return false
		}
	}
}
