// Package kafka feeds the records of Kafka topics to ingest. An offset is committed only once its
// reports are durable, and a record gives the same reports however often it is read.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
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
	// Records counts records by result: accepted, ignored (not about a call), rejected, or
	// deferred (moved to the waiting topic, where it is counted again).
	Records *prometheus.CounterVec

	config     Config
	connection []kgo.Opt
	decode     formats.Decoder
	ingest     Ingest
	log        *slog.Logger

	rejected, waiting ownTopic
	// parked tells that the waiting topic has been written to.
	parked     chan struct{}
	waitingLog rate.Sometimes
}

// A reader reads either the user's topics or the waiting topic.
type reader struct {
	*Source
	client *kgo.Client
	decode formats.Decoder
	// patience is how long reports that a limit holds back are tried before they are moved to the waiting topic.
	patience time.Duration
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
	for _, result := range []string{"accepted", "ignored", "rejected", "deferred"} {
		records.WithLabelValues(result)
	}
	return &Source{
		Records: records, config: config, connection: connection, decode: decode, ingest: ingest, log: log,
		rejected: ownTopic{name: config.RejectedTopic}, waiting: ownTopic{name: config.Group + waitingSuffix},
		parked: make(chan struct{}, 1), waitingLog: rate.Sometimes{Interval: time.Minute},
	}, nil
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
	first := &reader{Source: s, decode: s.decode}
	return first.run(ctx, s.config.Topics, func() {
		if first.checkTopics(ctx); !first.awaitWaitingTopic(ctx) {
			return
		}
		second := &reader{Source: s, decode: decodeProtobuf, patience: waitingPatience}
		_ = second.run(ctx, []string{s.waiting.name}, func() {}) // the same options have just made a client
	})
}

// run reads the topics until ctx ends, with beside running meanwhile.
func (r *reader) run(ctx context.Context, topics []string, beside func()) (err error) {
	clientCtx, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	r.client, err = kgo.NewClient(append(slices.Clip(r.connection),
		kgo.WithContext(clientCtx),
		kgo.WithLogger(warnings{r.log}),
		kgo.ConsumerGroup(r.config.Group),
		kgo.ConsumeTopics(topics...),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(commitInterval),
	)...)
	if err != nil {
		return fmt.Errorf("kafka: %w", err)
	}
	var others sync.WaitGroup
	others.Go(beside)
	defer func() {
		// Closing commits what was marked and hands the partitions over. If the brokers are away,
		// it is cut short, and the last records are read again.
		defer time.AfterFunc(leaveTimeout, abort).Stop()
		r.client.Close()
		others.Wait()
	}()

	r.consume(ctx)
	return nil
}

// consume works on several polls at once, but marks them for commit in order, so that no offset
// passes a record that is not yet durable.
func (r *reader) consume(ctx context.Context) {
	var polls errgroup.Group
	polls.SetLimit(pollsInFlight)
	last := make(chan bool, 1) // whether the latest poll, and all before it, were taken
	last <- true
	for ctx.Err() == nil {
		fetches := r.client.PollRecords(ctx, pollRecords)
		fetches.EachError(func(topic string, partition int32, err error) {
			if ctx.Err() == nil {
				r.log.Warn("reading from Kafka", "topic", topic, "partition", partition, "error", err)
			}
		})
		records, before, this := fetches.Records(), last, make(chan bool, 1)
		last = this
		polls.Go(func() error {
			taken := r.take(ctx, records) && <-before
			if taken {
				r.client.MarkCommitRecords(records...)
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

// A result says, by their places, which records of a poll are bad and why, and which were moved to the waiting topic.
type result struct {
	faults map[int]string
	parked map[int]bool
}

// take reports whether every record is now durable, moved or set aside. It gives up only when ctx ends.
func (r *reader) take(ctx context.Context, records []*kgo.Record) bool {
	var (
		b       batch
		result  = result{faults: map[int]string{}, parked: map[int]bool{}}
		ignored int
	)
	for i, record := range records {
		reports, err := r.reports(record)
		if err != nil {
			result.faults[i] = err.Error()
		} else if len(reports) == 0 {
			ignored++
		}
		for _, report := range reports {
			size := report.SizeVT()
			if len(b.reports) == batchReports || b.bytes+size > batchBytes {
				if !r.deliver(ctx, b, result) {
					return false
				}
				b = batch{}
			}
			b.reports, b.origins, b.bytes = append(b.reports, report), append(b.origins, i), b.bytes+size
		}
	}
	if !r.deliver(ctx, b, result) || !r.setAside(ctx, records, result.faults) {
		return false
	}
	maps.DeleteFunc(result.parked, func(i int, _ bool) bool { return result.faults[i] != "" })
	r.Records.WithLabelValues("accepted").Add(float64(len(records) - ignored - len(result.faults) - len(result.parked)))
	r.Records.WithLabelValues("ignored").Add(float64(ignored))
	r.Records.WithLabelValues("deferred").Add(float64(len(result.parked)))
	r.Records.WithLabelValues("rejected").Add(float64(len(result.faults)))
	return true
}

// reports fills in what a record leaves out from the record itself, never from the clock.
func (r *reader) reports(record *kgo.Record) ([]*pb.Report, error) {
	if record.Value == nil { // a tombstone
		return nil, nil
	}
	reports, err := r.decode(record.Value)
	if err != nil {
		return nil, err
	}
	tenant := r.config.Tenant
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

// deliver tries until every report is durable, rejected or moved, or ctx ends.
func (r *reader) deliver(ctx context.Context, b batch, result result) bool {
	for began := time.Now(); len(b.reports) > 0; {
		delay := retryDelay
		response, err := r.ingest(auth.With(ctx, principal), &pb.ReportRequest{Reports: b.reports, AllowDeferral: true})
		p, _ := errors.AsType[*problem.Error](err)
		switch {
		case err == nil:
			for _, rejection := range response.Rejected {
				origin := b.origins[rejection.GetIndex()]
				result.faults[origin] = cmp.Or(result.faults[origin], rejection.Field+": "+rejection.Message)
			}
			if b, delay = b.deferred(response); len(b.reports) == 0 {
				return true
			}
			if time.Since(began) >= r.patience && r.park(ctx, b.reports) {
				for _, origin := range b.origins {
					result.parked[origin] = true
				}
				r.waitingLog.Do(func() {
					r.log.Warn("Kafka records are waiting for a limit", "in", r.waiting.name, "limit", response.Deferred[0].Message)
				})
				return true
			}
		case ctx.Err() != nil:
			return false
		case p != nil && p.Kind == problem.Invalid && len(b.reports) == 1: // too large even for a request of its own
			result.faults[b.origins[0]] = p.Message
			return true
		default:
			if p != nil {
				delay = cmp.Or(p.RetryAfter, delay)
			}
			r.log.Warn("Kafka records are waiting for ingest", "error", err)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// deferred returns the reports that an answer holds back, and how soon the first of them may come again.
func (b batch) deferred(response *pb.ReportResponse) (rest batch, delay time.Duration) {
	delay = waitingPatience
	for _, deferral := range response.Deferred {
		delay = min(delay, time.Duration(deferral.RetrySeconds*float64(time.Second)))
		for _, i := range deferral.Indexes {
			rest.reports, rest.origins = append(rest.reports, b.reports[i]), append(rest.origins, b.origins[i])
		}
	}
	return rest, delay
}

// warnings passes on what the Kafka library thinks worth a warning, such as a refused login.
type warnings struct{ log *slog.Logger }

func (warnings) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (w warnings) Log(_ kgo.LogLevel, message string, keyvals ...any) {
	w.log.Warn("Kafka: "+message, keyvals...)
}
