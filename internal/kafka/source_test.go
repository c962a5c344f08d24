package kafka_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/kafka"
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const topic = "calls"

// A broker is an in-process Kafka, with a producer and the settings that read it.
type broker struct {
	producer *kgo.Client
	config   kafka.Config
}

func newBroker(t testing.TB, options []kfake.Opt, login ...kgo.Opt) *broker {
	t.Helper()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, topic))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	producer, err := kgo.NewClient(append(login, kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic(topic),
		kgo.MetadataMinAge(50*time.Millisecond))...)
	must(t, err)
	t.Cleanup(producer.Close)
	return &broker{producer, kafka.Config{
		Brokers: cluster.ListenAddrs(), Topics: []string{topic}, Group: "callfold",
		Format: "reports", Tenant: "default", RejectedTopic: "rejected",
	}}
}

func (b *broker) produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	must(t, b.producer.ProduceSync(t.Context(), records...).FirstErr())
}

func (b *broker) committed(t testing.TB) int64 {
	t.Helper()
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = b.config.Group
	response, err := request.RequestWith(t.Context(), b.producer)
	must(t, err)
	for _, read := range response.Topics {
		if read.Topic == topic {
			return read.Partitions[0].Offset
		}
	}
	return 0
}

func (b *broker) run(t testing.TB, ingest kafka.Ingest) (source *kafka.Source, stop func()) {
	t.Helper()
	source, err := kafka.New(b.config, ingest, slog.New(slog.NewTextHandler(t.Output(), nil)))
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- source.Run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); must(t, <-done) })
	t.Cleanup(stop)
	return source, stop
}

// validating passes on the reports that validation accepts.
func validating(accepted chan<- *pb.Report) kafka.Ingest {
	return func(_ context.Context, request *pb.ReportRequest) (*pb.ReportResponse, error) {
		response := new(pb.ReportResponse)
		for i, report := range request.Reports {
			if _, rejection := call.Accept(report.Tenant, report, time.Now()); rejection != nil {
				rejection.Index = new(uint32(i))
				response.Rejected = append(response.Rejected, rejection)
			} else {
				accepted <- report
			}
		}
		return response, nil
	}
}

// byCall takes n reports. Several polls are worked on at once, so they come in any order.
func byCall(accepted <-chan *pb.Report, n int) map[string]*pb.Report {
	reports := map[string]*pb.Report{}
	for range n {
		report := <-accepted
		reports[report.CallId] = report
	}
	return reports
}

func counts(t testing.TB, source *kafka.Source) map[string]int {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(source.Records)
	families, err := registry.Gather()
	must(t, err)
	byResult := map[string]int{}
	for _, m := range families[0].Metric {
		byResult[m.Label[0].GetValue()] = int(m.Counter.GetValue())
	}
	return byResult
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOffsetsAreCommittedOnlyAfterTheAck(t *testing.T) {
	t.Parallel()
	b := newBroker(t, nil)
	b.produce(t, kgo.StringRecord(`{"call_id":"a"}`), kgo.StringRecord(`{"call_id":"b"}`))

	tries := make(chan struct{})
	_, stop := b.run(t, func(ctx context.Context, _ *pb.ReportRequest) (*pb.ReportResponse, error) {
		select {
		case tries <- struct{}{}:
		case <-ctx.Done():
		}
		return nil, problem.Down("Redis", errors.New("refused"))
	})
	<-tries
	<-tries
	stop()
	if offset := b.committed(t); offset > 0 {
		t.Fatalf("offset %d was committed with nothing acknowledged", offset)
	}

	accepted := make(chan *pb.Report, 2)
	b.run(t, validating(accepted))
	if got := byCall(accepted, 2); got["a"] == nil || got["b"] == nil {
		t.Errorf("got %v", got)
	}
	eventually(t, "the offset is committed", func() bool { return b.committed(t) == 2 })
}

func TestAnOffsetNeverPassesARecordThatIsStillWaiting(t *testing.T) {
	t.Parallel()
	b := newBroker(t, nil)
	waiting := make(chan struct{})
	source, stop := b.run(t, func(ctx context.Context, request *pb.ReportRequest) (*pb.ReportResponse, error) {
		if request.Reports[0].CallId == "slow" {
			close(waiting)
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return new(pb.ReportResponse), nil
	})
	b.produce(t, kgo.StringRecord(`{"call_id":"slow"}`))
	<-waiting
	b.produce(t, kgo.StringRecord(`{"call_id":"quick"}`))
	eventually(t, "the later record is taken", func() bool { return counts(t, source)["accepted"] == 1 })
	stop()
	if offset := b.committed(t); offset > 0 {
		t.Errorf("offset %d was committed", offset)
	}
}

func TestBadRecordsAreSetAsideAndCounted(t *testing.T) {
	t.Parallel()
	b := newBroker(t, nil)
	at := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	records := []*kgo.Record{
		kgo.KeyStringRecord("k", "not JSON"),
		{Value: []byte(`{"call_id":"a"}`), Timestamp: at},
		kgo.StringRecord(`{"call_id":"bad","cost":"free"}`),
		{Key: []byte("a tombstone")},
		{Value: []byte(`{"call_id":"b"}`), Headers: []kgo.RecordHeader{{Key: "tenant", Value: []byte("acme")}}},
	}
	b.produce(t, records...)
	accepted := make(chan *pb.Report, len(records))
	source, stop := b.run(t, validating(accepted))
	eventually(t, "the offset is committed", func() bool { return b.committed(t) == 5 })
	stop()

	if got := byCall(accepted, 2); !got["a"].GetAt().AsTime().Equal(at) || got["a"].GetTenant() != "default" || got["b"].GetTenant() != "acme" {
		t.Errorf("got %v", got)
	}
	if got := counts(t, source); got["accepted"] != 2 || got["ignored"] != 1 || got["rejected"] != 2 {
		t.Errorf("counted %v", got)
	}
	b.producer.AddConsumeTopics("rejected")
	var aside []*kgo.Record
	for len(aside) < 2 {
		aside = append(aside, b.producer.PollFetches(t.Context()).Records()...)
	}
	slices.SortFunc(aside, func(a, b *kgo.Record) int { return bytes.Compare(a.Headers[1].Value, b.Headers[1].Value) })
	for i, want := range []struct {
		record        *kgo.Record
		cause, origin string
	}{{records[0], "invalid JSON", "calls/0/0"}, {records[2], "cost: is not a decimal", "calls/0/2"}} {
		got := aside[i]
		if !bytes.Equal(got.Key, want.record.Key) || !bytes.Equal(got.Value, want.record.Value) ||
			!strings.Contains(string(got.Headers[0].Value), want.cause) || string(got.Headers[1].Value) != want.origin {
			t.Errorf("set aside %q with %q", got.Value, got.Headers)
		}
	}
}

func TestAnUnwritableRejectedTopicHoldsNothingUp(t *testing.T) {
	t.Parallel()
	b := newBroker(t, []kfake.Opt{kfake.SeedTopics(1, "rejected")})
	// The copy of this record, with its headers, is more than a Kafka batch may hold.
	b.produce(t, kgo.StringRecord(strings.Repeat("x", 999_900)), kgo.StringRecord(`{"call_id":"a"}`))
	b.run(t, validating(make(chan *pb.Report, 1)))
	eventually(t, "the offset is committed", func() bool { return b.committed(t) == 2 })
}

func TestFormats(t *testing.T) {
	t.Parallel()
	binary, err := (&pb.Report{CallId: "CA1", Status: pb.Status_BUSY}).MarshalVT()
	must(t, err)
	for format, value := range map[string]string{kafka.Protobuf: string(binary), "twilio": "CallSid=CA1&CallStatus=busy"} {
		b := newBroker(t, nil)
		b.config.Format = format
		at := time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
		b.produce(t, &kgo.Record{Value: []byte(value), Timestamp: at})
		accepted := make(chan *pb.Report, 8)
		b.run(t, validating(accepted))
		if got := <-accepted; got.CallId != "CA1" || got.Status != pb.Status_BUSY || !got.At.AsTime().Equal(at) {
			t.Errorf("%s gave %v", format, got)
		}
	}
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil) // for its certificate
	issuer.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}), 0o600))
	mechanisms := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	options := []kfake.Opt{kfake.TLS(&tls.Config{Certificates: issuer.TLS.Certificates}), kfake.EnableSASL()}
	for _, mechanism := range mechanisms {
		options = append(options, kfake.Superuser(mechanism, "reader", mechanism+" secret"))
	}
	b := newBroker(t, options, kgo.DialTLSConfig(&tls.Config{InsecureSkipVerify: true}),
		kgo.SASL(scram.Auth{User: "reader", Pass: "SCRAM-SHA-256 secret"}.AsSha256Mechanism()))
	b.produce(t, kgo.StringRecord(`{"call_id":"a"}`))
	for _, mechanism := range mechanisms {
		b.config.CAFile, b.config.Group = ca, mechanism
		b.config.SASL, b.config.User, b.config.Password = mechanism, "reader", mechanism+" secret"
		source, stop := b.run(t, validating(make(chan *pb.Report, 1)))
		eventually(t, "a record is read with "+mechanism, func() bool { return counts(t, source)["accepted"] == 1 })
		stop()
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, change := range map[string]func(*kafka.Config){
		"--kafka-topics":         func(c *kafka.Config) { c.Topics = nil },
		"--kafka-rejected-topic": func(c *kafka.Config) { c.Topics = slices.Concat(c.Topics, []string{c.RejectedTopic}) },
		"--kafka-sasl":           func(c *kafka.Config) { c.User, c.Password = "u", "p" },
		"--kafka-ca-file":        func(c *kafka.Config) { c.CAFile = filepath.Join(t.TempDir(), "none") },
		"--kafka-tenant":         func(c *kafka.Config) { c.Tenant = "" },
		"unknown format":         func(c *kafka.Config) { c.Format = "avro" },
		"unknown time zone":      func(c *kafka.Config) { c.Zone = "Nowhere" },
		"--kafka-tz":             func(c *kafka.Config) { c.Format = "exotel" },
	} {
		config := kafka.Config{Brokers: []string{"127.0.0.1:0"}, Topics: []string{topic}, Group: "g", Format: "reports", Tenant: "t", RejectedTopic: "r"}
		change(&config)
		if _, err := kafka.New(config, nil, slog.Default()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to name %s", err, want)
		}
	}
}
