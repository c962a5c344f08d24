package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The headers that a record gains when it is set aside.
const (
	errorHeader  = "callfold-error"
	originHeader = "callfold-origin"
)

// setAside copies bad records to the rejected topic, and reports false if ctx ended first.
// If Kafka refuses a copy, the log says where the original is: good records must not wait on bad ones.
func (s *Source) setAside(ctx context.Context, client *kgo.Client, records []*kgo.Record, faults map[int]string) bool {
	if len(faults) == 0 {
		return true
	}
	var copies []*kgo.Record
	for _, i := range slices.Sorted(maps.Keys(faults)) {
		r := records[i]
		copies = append(copies, &kgo.Record{
			Topic: s.config.RejectedTopic, Key: r.Key, Value: r.Value, Timestamp: r.Timestamp,
			Headers: append(slices.Clip(r.Headers),
				kgo.RecordHeader{Key: errorHeader, Value: []byte(faults[i])},
				kgo.RecordHeader{Key: originHeader, Value: fmt.Appendf(nil, "%s/%d/%d", r.Topic, r.Partition, r.Offset)}),
		})
	}
	if !s.rejectedTopicTried.Load() {
		s.createRejectedTopic(ctx, client)
	}
	results := make(chan kgo.ProduceResults, 1)
	// ProduceSync does not heed ctx once a request is on its way.
	go func() { results <- client.ProduceSync(ctx, copies...) }()
	select {
	case <-ctx.Done():
	case produced := <-results:
		for _, p := range produced {
			if p.Err != nil && ctx.Err() == nil {
				origin := p.Record.Headers[len(p.Record.Headers)-1].Value
				s.log.Error("a bad Kafka record was skipped, and could not be set aside", "origin", string(origin), "to", s.config.RejectedTopic, "error", p.Err)
				s.rejectedTopicTried.Store(false)
			}
		}
		s.log.Warn("Kafka records were rejected; their "+errorHeader+" headers say why", "count", len(copies), "see", s.config.RejectedTopic)
	}
	return ctx.Err() == nil
}

// createRejectedTopic may well be forbidden where the topic already exists, so a failure is only logged.
func (s *Source) createRejectedTopic(ctx context.Context, client *kgo.Client) {
	defer s.rejectedTopicTried.Store(true)
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = s.config.RejectedTopic, -1, -1 // the broker's defaults
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, client)
	if err == nil && len(response.Topics) == 1 {
		err = kerr.ErrorForCode(response.Topics[0].ErrorCode)
	}
	if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
		s.log.Info("did not create the topic for rejected records", "topic", topic.Topic, "error", err)
	}
}

// checkTopics logs what would otherwise be a silent wait: a misspelt topic, or a refused login.
func (s *Source) checkTopics(ctx context.Context, client *kgo.Client) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range s.config.Topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		if ctx.Err() == nil {
			s.log.Error("cannot reach Kafka yet; check the brokers, TLS and SASL settings", "error", err)
		}
		return
	}
	for _, topic := range response.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil && topic.Topic != nil {
			s.log.Error("cannot read a Kafka topic yet", "topic", *topic.Topic, "error", err)
		}
	}
}
