package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The headers that a record gains when it is set aside.
const (
	errorHeader  = "callfold-error"
	originHeader = "callfold-origin"
)

// An ownTopic is one that callfold writes to, and creates when it first needs it.
type ownTopic struct {
	name  string
	tried atomic.Bool
}

// setAside copies bad records to the rejected topic, and reports false if ctx ended first.
// If Kafka refuses a copy, the log says where the original is: good records must not wait on bad ones.
func (r *reader) setAside(ctx context.Context, records []*kgo.Record, faults map[int]string) bool {
	if len(faults) == 0 {
		return true
	}
	var copies []*kgo.Record
	for _, i := range slices.Sorted(maps.Keys(faults)) {
		bad := records[i]
		copies = append(copies, &kgo.Record{
			Topic: r.rejected.name, Key: bad.Key, Value: bad.Value, Timestamp: bad.Timestamp,
			Headers: append(slices.Clip(bad.Headers),
				kgo.RecordHeader{Key: errorHeader, Value: []byte(faults[i])},
				kgo.RecordHeader{Key: originHeader, Value: fmt.Appendf(nil, "%s/%d/%d", bad.Topic, bad.Partition, bad.Offset)}),
		})
	}
	results, ok := r.produce(ctx, &r.rejected, copies)
	if !ok {
		return false
	}
	for _, p := range results {
		if p.Err != nil {
			origin := p.Record.Headers[len(p.Record.Headers)-1].Value
			r.log.Error("a bad Kafka record was skipped, and could not be set aside", "origin", string(origin), "to", r.rejected.name, "error", p.Err)
		}
	}
	r.log.Warn("Kafka records were rejected; their "+errorHeader+" headers say why", "count", len(copies), "see", r.rejected.name)
	return true
}

// produce writes records to one of callfold's own topics. It reports false if ctx ended first.
func (r *reader) produce(ctx context.Context, to *ownTopic, records []*kgo.Record) (kgo.ProduceResults, bool) {
	if !to.tried.Load() {
		r.create(ctx, to.name)
	}
	done := make(chan kgo.ProduceResults, 1)
	// ProduceSync does not heed ctx once a request is on its way.
	go func() { done <- r.client.ProduceSync(ctx, records...) }()
	select {
	case <-ctx.Done():
		return nil, false
	case results := <-done:
		to.tried.Store(results.FirstErr() == nil)
		return results, ctx.Err() == nil
	}
}

// create may well be forbidden where the topic already exists, so a failure is only logged.
func (r *reader) create(ctx context.Context, name string) {
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = name, -1, -1 // the broker's defaults
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, r.client)
	if err == nil && len(response.Topics) == 1 {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		r.log.Info("did not create a Kafka topic", "topic", name, "error", err)
	}
}

// checkTopics logs what would otherwise be a silent wait: a misspelt topic, or a refused login.
func (r *reader) checkTopics(ctx context.Context) {
	faults, err := r.describe(ctx, r.config.Topics...)
	if err != nil && ctx.Err() == nil {
		r.log.Error("cannot reach Kafka yet; check the brokers, TLS and SASL settings", "error", err)
	}
	for topic, err := range faults {
		r.log.Error("cannot read a Kafka topic yet", "topic", topic, "error", err)
	}
}

// describe returns what is wrong with each of the topics that cannot be read.
func (r *reader) describe(ctx context.Context, topics ...string) (map[string]error, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, r.client)
	if err != nil {
		return nil, err
	}
	faults := map[string]error{}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && topic.Topic != nil {
			faults[*topic.Topic] = err
		}
	}
	return faults, nil
}
