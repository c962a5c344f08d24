// Package kafka feeds the records of Kafka topics to ingest. An offset is committed only once its
// reports are durable, and a record gives the same reports however often it is read.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/formats"
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	pollRecords = 1000
	// pollsInFlight lets some records be decoded while the stores work on others.
	pollsInFlight = 4
	// One call of ingest takes at most this much, well under a request's limits.
	batchReports = 2000
	batchBytes   = 4 << 20

	commitInterval = time.Second
	leaveTimeout   = 5 * time.Second
	retryDelay     = time.Second

	tenantHeader = "tenant"
)

// The topics belong to whoever runs callfold, so a record may name any tenant.
var principal = &auth.Principal{KeyID: "kafka", Scopes: []auth.Scope{auth.Report}}

// Ingest is IngestService.Report: it returns once the accepted reports are durable.
type Ingest func(context.Context, *pb.ReportRequest) (*pb.ReportResponse, error)

// A Source is one member of the consumer group.
type Source struct {
	// Records counts records by result: accepted, ignored (not about a call), or rejected.
	Records *prometheus.CounterVec

	config     Config
	connection []kgo.Opt
	decode     formats.Decoder
	ingest     Ingest
	log        *slog.Logger

	rejectedTopicTried atomic.Bool
}

// New checks the configuration. It does not connect.
func New(config Config, ingest Ingest, log *slog.Logger) (*Source, error) {
	connection, err := config.connection()
	decode := decodeProtobuf
	if err == nil && config.Format != Protobuf {
		decode, err = formats.New(config.Format, config.Zone)
	}
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	records := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "callfold_kafka_records_total", Help: "Kafka records read, by result.",
	}, []string{"result"})
	for _, result := range []string{"accepted", "ignored", "rejected"} {
		records.WithLabelValues(result)
	}
	return &Source{Records: records, config: config, connection: connection, decode: decode, ingest: ingest, log: log}, nil
}

func decodeProtobuf(payload []byte) ([]*pb.Report, error) {
	report := new(pb.Report)
	if err := report.UnmarshalVT(payload); err != nil {
		return nil, fmt.Errorf("not a callfold.v1.Report: %w", err)
	}
	return []*pb.Report{report}, nil
}

// Run reads until ctx ends. It outlasts outages of Kafka and of the stores, and logs them.
func (s *Source) Run(ctx context.Context) error {
	clientCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	client, err := kgo.NewClient(append(s.connection,
		kgo.WithContext(clientCtx),
		kgo.WithLogger(warnings{s.log}),
		kgo.ConsumerGroup(s.config.Group),
		kgo.ConsumeTopics(s.config.Topics...),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(commitInterval),
	)...)
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	var check sync.WaitGroup
	check.Go(func() { s.checkTopics(ctx, client) })
	defer func() {
		// Closing commits what was marked and hands the partitions over. If the brokers are away,
		// it is cut short, and the last records are read again.
		defer time.AfterFunc(leaveTimeout, abort).Stop()
		client.Close()
		check.Wait()
	}()

	s.consume(ctx, client)
	return nil
}

// consume works on several polls at once, but marks them for commit in order, so that no offset
// passes a record that is not yet durable.
func (s *Source) consume(ctx context.Context, client *kgo.Client) {
	var polls errgroup.Group
	polls.SetLimit(pollsInFlight)
	last := make(chan bool, 1) // whether the latest poll, and all before it, were taken
	last <- true
	for ctx.Err() == nil {
		fetches := client.PollRecords(ctx, pollRecords)
		fetches.EachError(func(topic string, partition int32, err error) {
			if ctx.Err() == nil {
				s.log.Warn("reading from Kafka", "topic", topic, "partition", partition, "error", err)
			}
		})
		records, before, this := fetches.Records(), last, make(chan bool, 1)
		last = this
		polls.Go(func() error {
			taken := s.take(ctx, client, records) && <-before
			if taken {
				client.MarkCommitRecords(records...)
			}
			this <- taken
			return nil
		})
	}
	_ = polls.Wait() // none fails
}

// A batch is reports on their way to ingest, each with the place of its record.
type batch struct {
	reports []*pb.Report
	origins []int
	bytes   int
}

// take reports whether every record is now durable or set aside. It gives up only when ctx ends.
func (s *Source) take(ctx context.Context, client *kgo.Client, records []*kgo.Record) bool {
	var (
		b       batch
		faults  = map[int]string{}
		ignored int
	)
	for i, record := range records {
		reports, err := s.reports(record)
		if err != nil {
			faults[i] = err.Error()
		} else if len(reports) == 0 {
			ignored++
		}
		for _, report := range reports {
			size := report.SizeVT()
			if len(b.reports) == batchReports || b.bytes+size > batchBytes {
				if !s.deliver(ctx, b, faults) {
					return false
				}
				b = batch{}
			}
			b.reports, b.origins, b.bytes = append(b.reports, report), append(b.origins, i), b.bytes+size
		}
	}
	if !s.deliver(ctx, b, faults) || !s.setAside(ctx, client, records, faults) {
		return false
	}
	s.Records.WithLabelValues("accepted").Add(float64(len(records) - ignored - len(faults)))
	s.Records.WithLabelValues("ignored").Add(float64(ignored))
	s.Records.WithLabelValues("rejected").Add(float64(len(faults)))
	return true
}

// reports fills in what a record leaves out from the record itself, never from the clock.
func (s *Source) reports(record *kgo.Record) ([]*pb.Report, error) {
	if record.Value == nil { // a tombstone
		return nil, nil
	}
	reports, err := s.decode(record.Value)
	if err != nil {
		return nil, err
	}
	tenant := s.config.Tenant
	for _, header := range record.Headers {
		if header.Key == tenantHeader {
			tenant = cmp.Or(string(header.Value), tenant)
		}
	}
	for _, report := range reports {
		report.Tenant = cmp.Or(report.Tenant, tenant)
		if report.At == nil {
			report.At = timestamppb.New(record.Timestamp)
		}
	}
	return reports, nil
}

// deliver tries until ingest answers or ctx ends, and adds the rejections to faults.
func (s *Source) deliver(ctx context.Context, b batch, faults map[int]string) bool {
	if len(b.reports) == 0 {
		return true
	}
	for {
		response, err := s.ingest(auth.With(ctx, principal), &pb.ReportRequest{Reports: b.reports})
		if err == nil {
			for _, r := range response.Rejected {
				origin := b.origins[r.GetIndex()]
				faults[origin] = cmp.Or(faults[origin], r.Field+": "+r.Message)
			}
			return true
		}
		if ctx.Err() != nil {
			return false
		}
		delay := retryDelay
		if p, ok := errors.AsType[*problem.Error](err); ok {
			if p.Kind == problem.Invalid && len(b.reports) == 1 { // too large even for a request of its own
				faults[b.origins[0]] = p.Message
				return true
			}
			delay = cmp.Or(p.RetryAfter, delay)
		}
		s.log.Warn("Kafka records are waiting for ingest", "error", err)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return false
		}
	}
}

// warnings passes on what the Kafka library thinks worth a warning, such as a refused login.
type warnings struct{ log *slog.Logger }

func (warnings) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (w warnings) Log(_ kgo.LogLevel, message string, keyvals ...any) {
	w.log.Warn("Kafka: "+message, keyvals...)
}
