package client_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/callfold/callfold/client"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// scripted is a server that fails as a test tells it to. It rejects reports whose cost is "bad",
// and defers those of the tenant "loud" while limited is set.
type scripted struct {
	pb.UnimplementedIngestServiceServer
	// before runs ahead of the answer to the nth batch received, from 0.
	before  func(ctx context.Context, n int) error
	limited atomic.Bool

	mu      sync.Mutex
	batches [][]*pb.Report
}

func (s *scripted) StreamReports(stream pb.IngestService_StreamReportsServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		s.mu.Lock()
		n := len(s.batches)
		s.batches = append(s.batches, request.Reports)
		s.mu.Unlock()
		if s.before != nil {
			if err := s.before(stream.Context(), n); err != nil {
				return err
			}
		}
		response := new(pb.ReportResponse)
		deferral := &pb.Deferral{Tenant: "loud", Message: "past its limit"}
		for i, r := range request.Reports {
			if r.Tenant == "loud" && request.AllowDeferral && s.limited.Load() {
				deferral.Indexes, response.Deferred = append(deferral.Indexes, uint32(i)), []*pb.Deferral{deferral}
			} else if r.Cost == "bad" {
				response.Rejected = append(response.Rejected, &pb.Rejection{Index: new(uint32(i)), Field: "cost", Message: "no decimal"})
			}
		}
		response.Accepted = new(uint32(len(request.Reports) - len(response.Rejected) - len(deferral.Indexes)))
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

func (s *scripted) received() [][]*pb.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.batches)
}

func connect(t testing.TB, s *scripted, config client.Config, options ...grpc.ServerOption) *client.Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer(options...)
	pb.RegisterIngestServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	config.Addr, config.APIKey = listener.Addr().String(), "key"
	c, err := client.New(config)
	must(t, err)
	t.Cleanup(func() { _ = c.Close(t.Context()) })
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBrokenStreamsLoseNothingAndRepeatsAreIdentical(t *testing.T) {
	s := &scripted{before: func(_ context.Context, n int) error {
		if n == 0 || n == 3 || n == 7 {
			return status.Error(codes.Unavailable, "away")
		}
		return nil
	}}
	c := connect(t, s, client.Config{Tenant: "acme"})
	const senders, each = 4, 3000
	var wg sync.WaitGroup
	for sender := range senders {
		wg.Go(func() {
			report := new(pb.Report)
			for i := range each {
				report.CallId = fmt.Sprint(sender, "/", i)
				if err := c.Report(report); err != nil || report.At != nil || report.Tenant != "" {
					t.Errorf("got %v, and the report is now %v", err, report)
				}
			}
		})
	}
	wg.Wait()
	must(t, c.Close(t.Context()))

	first, stamps := map[string]*pb.Report{}, map[int64]bool{}
	for _, r := range slices.Concat(s.received()...) {
		if earlier, repeat := first[r.CallId]; r.Tenant != "acme" || (repeat && !proto.Equal(earlier, r)) {
			t.Fatalf("got %v after %v", r, earlier)
		}
		first[r.CallId], stamps[r.At.AsTime().UnixMicro()] = r, true
	}
	if len(first) != senders*each || len(stamps) != senders*each {
		t.Errorf("%d reports arrived, with %d stamps", len(first), len(stamps))
	}
	if err := c.Report(&pb.Report{CallId: "late"}); !errors.Is(err, client.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestAFullBufferRefusesReportAndHoldsSend(t *testing.T) {
	release := make(chan struct{})
	s := &scripted{before: func(context.Context, int) error { <-release; return nil }}
	c := connect(t, s, client.Config{BufferBytes: 20 << 20})
	report := &pb.Report{CallId: "c", Transcript: strings.Repeat("x", 1<<20-100)}
	for range 20 {
		must(t, c.Report(report))
	}
	if err := c.Report(report); !errors.Is(err, client.ErrBufferFull) {
		t.Fatalf("got %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.Send(ended, report, nil); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if unsent, _ := errors.AsType[*client.UnsentError](c.Flush(ended)); unsent == nil || unsent.Reports != 20 {
		t.Fatalf("got %v", unsent)
	}
	close(release)
	must(t, c.Send(t.Context(), report, nil))
	// The server has gRPC's default limit of 4 MiB a message, so the backlog went in pieces.
	must(t, c.Flush(t.Context()))
	if n := len(slices.Concat(s.received()...)); n != 21 {
		t.Errorf("%d reports arrived", n)
	}
}

func TestATenantAtItsLimitHoldsUpNoOther(t *testing.T) {
	s := new(scripted)
	s.limited.Store(true)
	refused := make(chan error, 1)
	c := connect(t, s, client.Config{BufferBytes: 100_000, OnError: func(err error) {
		select {
		case refused <- err:
		default:
		}
	}})
	var loudDone atomic.Int64
	must(t, c.Send(t.Context(), &pb.Report{CallId: "first", Tenant: "loud"}, func(error) { loudDone.Add(1) }))
	if err := <-refused; status.Code(err) != codes.ResourceExhausted {
		t.Fatalf("OnError got %v", err)
	}
	loud := 1
	for ; c.Report(&pb.Report{CallId: fmt.Sprint(loud), Tenant: "loud"}) == nil; loud++ {
	}

	// Several buffers' worth goes past the loud tenant's reports.
	var quiet sync.WaitGroup
	for range 10_000 {
		quiet.Add(1)
		must(t, c.Send(t.Context(), &pb.Report{CallId: "c", Tenant: "quiet"}, func(error) { quiet.Done() }))
	}
	quiet.Wait()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if unsent, _ := errors.AsType[*client.UnsentError](c.Flush(ended)); unsent == nil || unsent.Reports < loud ||
		!strings.Contains(unsent.Error(), "past its limit") || loudDone.Load() != 0 {
		t.Fatalf("with %d reports held, Flush gave %v, and %d were done", loud, unsent, loudDone.Load())
	}
	must(t, c.Send(t.Context(), &pb.Report{CallId: "over", Tenant: "loud", Status: pb.Status_BUSY}, nil))

	s.limited.Store(false)
	must(t, c.Flush(t.Context()))
	calls := map[string]bool{}
	for _, r := range slices.Concat(s.received()...) {
		calls[r.Tenant+r.CallId] = true
	}
	if len(calls) != loud+2 || loudDone.Load() != 1 {
		t.Errorf("%d of %d calls arrived, and the first was done %d times", len(calls), loud+2, loudDone.Load())
	}
}

func TestRejectionsReachTheCaller(t *testing.T) {
	var told, done []error
	c := connect(t, &scripted{}, client.Config{OnError: func(err error) { told = append(told, err) }})
	for i := range 20 {
		must(t, c.Report(&pb.Report{CallId: "good"}))
		must(t, c.Report(&pb.Report{CallId: fmt.Sprint("c", i), Cost: "bad"}))
	}
	for _, cost := range []string{"1", "bad"} {
		must(t, c.Send(t.Context(), &pb.Report{CallId: "sent", Cost: cost}, func(err error) { done = append(done, err) }))
	}
	err := c.Flush(t.Context())
	if r, _ := errors.AsType[*client.RejectedError](err); r == nil || r.Report.CallId != "c0" || r.Field != "cost" || !strings.Contains(err.Error(), "4 more") {
		t.Errorf("Flush gave %v", err)
	}
	if len(told) != 20 || len(done) != 2 || done[0] != nil || done[1] == nil {
		t.Errorf("OnError got %d errors, and done %v", len(told), done)
	}
	must(t, c.Flush(t.Context()))

	for _, report := range []*pb.Report{nil, {CallId: "c", Transcript: strings.Repeat("x", 1<<20)}} {
		if _, ok := errors.AsType[*client.RejectedError](c.Report(report)); !ok {
			t.Errorf("%.40v was taken", report)
		}
	}
}

func TestARefusedBatchDoesNotHoldUpTheNext(t *testing.T) {
	c := connect(t, &scripted{before: func(_ context.Context, n int) error {
		if n == 0 {
			return status.Error(codes.InvalidArgument, "no")
		}
		return nil
	}}, client.Config{})
	must(t, c.Report(&pb.Report{CallId: "a"}))
	if _, ok := errors.AsType[*client.RejectedError](c.Flush(t.Context())); !ok {
		t.Error("the refusal was not reported")
	}
	must(t, c.Report(&pb.Report{CallId: "b"}))
	must(t, c.Flush(t.Context()))
}

func TestTheServersRetryDelayIsHonoured(t *testing.T) {
	const delay = 300 * time.Millisecond
	busy, err := status.New(codes.ResourceExhausted, "full").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(delay)})
	must(t, err)
	arrivals := make(chan time.Time, 2)
	c := connect(t, &scripted{before: func(_ context.Context, n int) error {
		arrivals <- time.Now()
		if n == 0 {
			return busy.Err()
		}
		return nil
	}}, client.Config{})
	must(t, c.Report(&pb.Report{CallId: "c"}))
	must(t, c.Flush(t.Context()))
	if first, second := <-arrivals, <-arrivals; second.Sub(first) < delay {
		t.Errorf("tried again after %s", second.Sub(first))
	}
}

func TestARefusedKeyEndsCloseWithoutADeadline(t *testing.T) {
	c := connect(t, &scripted{before: func(context.Context, int) error {
		return status.Error(codes.Unauthenticated, "unknown key")
	}}, client.Config{})
	var done error
	must(t, c.Send(t.Context(), &pb.Report{CallId: "c"}, func(err error) { done = err }))
	if err := c.Close(t.Context()); status.Code(err) != codes.Unauthenticated || !errors.Is(done, client.ErrClosed) {
		t.Errorf("Close gave %v, and done %v", err, done)
	}
}

func TestTLS(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // for its certificate
	issuer.Close()
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())
	c := connect(t, &scripted{}, client.Config{TLS: &tls.Config{RootCAs: roots}},
		grpc.Creds(credentials.NewServerTLSFromCert(&issuer.TLS.Certificates[0])))
	must(t, c.Report(&pb.Report{CallId: "c"}))
	must(t, c.Flush(t.Context()))
}

func TestNothingOfTheServerIsImported(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".").Output()
	must(t, err)
	for _, banned := range []string{"callfold/internal", "redis", "jackc", "ClickHouse"} {
		if strings.Contains(string(out), banned) {
			t.Errorf("the client imports %s", banned)
		}
	}
}
