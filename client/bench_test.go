package client_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/client"
	"github.com/callfold/callfold/internal/cli"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// Plain gRPC and REST send batches of the client's size, with as many in flight.
const benchBatch, benchWindow = 1000, 4

// liveReports returns n reports, five to a call. No call ends, so that only the way in is timed.
func liveReports(b *testing.B) (reports []*pb.Report, lines [][]byte) {
	start := time.Now()
	for i := range b.N {
		r := &pb.Report{CallId: fmt.Sprintf("call-%016d", i/5), At: timestamppb.New(start.Add(time.Duration(i) * time.Microsecond))}
		switch step := i % 5; step {
		case 0:
			r.Status, r.To, r.Campaign, r.Region = pb.Status_DIALING, "+12025550143", "reminders", "IN-MH"
		case 1:
			r.Status = pb.Status_RINGING
		case 2:
			r.Status = pb.Status_IN_PROGRESS
		default:
			r.Turns = []*pb.Turn{{Index: new(uint32(step - 3)), Role: "agent", Text: "Is Tuesday at ten still good for you?", LatencyMs: new(640.0)}}
		}
		line, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(r)
		must(b, err)
		reports, lines = append(reports, r), append(lines, line)
	}
	return reports, lines
}

func inParallel[T any](b *testing.B, items []T, send func([]T) error) {
	var group errgroup.Group
	group.SetLimit(benchWindow)
	for batch := range slices.Chunk(items, benchBatch) {
		group.Go(func() error { return send(batch) })
	}
	must(b, group.Wait())
}

// BenchmarkWaysIn times the same reports through each way in, until a real server has made them durable.
func BenchmarkWaysIn(b *testing.B) {
	var ownTime time.Duration // set by a way in that times itself
	way := func(name string, send func(*testing.B, *servertest.Env, []*pb.Report, [][]byte)) {
		b.Run(name, func(b *testing.B) {
			reports, lines := liveReports(b)
			env := servertest.Start(b)
			b.ResetTimer()
			send(b, env, reports, lines)
			b.StopTimer()
			if accepted := env.Server.Ingest.Stats.Accepted.Load(); accepted != int64(b.N) {
				b.Fatalf("%d of %d reports were accepted", accepted, b.N)
			}
			took := cmp.Or(ownTime, b.Elapsed())
			ownTime = 0
			b.ReportMetric(float64(took)/float64(b.N), "ns/op")
			b.ReportMetric(float64(b.N)/took.Seconds(), "reports/s")
		})
	}
	way("gRPC", func(b *testing.B, env *servertest.Env, reports []*pb.Report, _ [][]byte) {
		inParallel(b, reports, func(batch []*pb.Report) error {
			_, err := env.Ingest.Report(env.As(env.Key), &pb.ReportRequest{Reports: batch})
			return err
		})
	})
	way("client", func(b *testing.B, env *servertest.Env, reports []*pb.Report, _ [][]byte) {
		c, err := client.New(client.Config{Addr: env.Server.Addr(), APIKey: env.Key})
		must(b, err)
		for _, report := range reports {
			if err := c.Send(b.Context(), report, nil); err != nil {
				b.Fatal(err)
			}
		}
		must(b, c.Close(b.Context()))
	})
	way("send", func(b *testing.B, env *servertest.Env, _ []*pb.Report, lines [][]byte) {
		b.Setenv("CALLFOLD_API_KEY", env.Key)
		term := &cli.Terminal{In: bytes.NewReader(bytes.Join(lines, []byte("\n"))), Out: io.Discard, Err: b.Output()}
		b.ResetTimer()
		cli.Run(b.Context(), []string{"send", "--addr", env.Server.Addr(), "-"}, term)
	})
	way("REST", func(b *testing.B, env *servertest.Env, _ []*pb.Report, lines [][]byte) {
		web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: benchWindow}}
		defer web.CloseIdleConnections()
		inParallel(b, lines, func(batch [][]byte) error {
			body := fmt.Appendf(nil, `{"reports":[%s]}`, bytes.Join(batch, []byte(",")))
			request, err := http.NewRequest(http.MethodPost, env.Server.URL()+"/v1/reports", bytes.NewReader(body))
			if err != nil {
				return err
			}
			request.Header.Set("Authorization", "Bearer "+env.Key)
			response, err := web.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			_, err = io.Copy(io.Discard, response.Body)
			return err
		})
	})
	way("Python", func(b *testing.B, env *servertest.Env, _ []*pb.Report, lines [][]byte) {
		// The script times itself, so as to leave out its start and the parsing of its input.
		python := exec.CommandContext(b.Context(), "python3", "-B", "../python/tests/time_client.py", env.Server.URL())
		python.Env = append(os.Environ(), "PYTHONPATH=../python", "CALLFOLD_API_KEY="+env.Key)
		python.Stdin, python.Stderr = bytes.NewReader(bytes.Join(lines, []byte("\n"))), b.Output()
		out, err := python.Output()
		must(b, err)
		seconds, err := strconv.ParseFloat(string(bytes.TrimSpace(out)), 64)
		must(b, err)
		ownTime = time.Duration(seconds * float64(time.Second))
	})
	b.Run("Kafka", benchmarkKafka)
}

func benchmarkKafka(b *testing.B) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, "calls"))
	must(b, err)
	b.Cleanup(cluster.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DefaultProduceTopic("calls"))
	must(b, err)
	defer producer.Close()
	reports, lines := liveReports(b)
	for i, line := range lines {
		producer.Produce(b.Context(), kgo.KeySliceRecord([]byte(reports[i].CallId), line), nil)
	}
	must(b, producer.Flush(b.Context()))

	env := servertest.Start(b, func(c *server.Config) { c.Kafka.Brokers, c.Kafka.Topics = cluster.ListenAddrs(), []string{"calls"} })
	// The source is already reading, so what it has taken by now does not count.
	accepted := &env.Server.Ingest.Stats.Accepted
	before := accepted.Load()
	b.ResetTimer()
	for accepted.Load() < int64(b.N) {
		time.Sleep(2 * time.Millisecond)
	}
	b.StopTimer()
	b.ReportMetric(float64(int64(b.N)-before)/b.Elapsed().Seconds(), "reports/s")
}

// BenchmarkReport times what an audio loop pays for one report, with the server stalled.
func BenchmarkReport(b *testing.B) {
	c := connect(b, &scripted{before: func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }}, client.Config{BufferBytes: 1 << 30})
	report := &pb.Report{CallId: "call-0000000000000001", Status: pb.Status_IN_PROGRESS}
	for b.Loop() {
		if err := c.Report(report); err != nil {
			b.Fatal(err)
		}
	}
}
