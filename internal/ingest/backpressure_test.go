package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/ingest"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func report(tenant, id string, status pb.Status) call.Report {
	r, _ := call.Accept(tenant, &pb.Report{CallId: id, Status: status}, time.Now())
	return r
}

func openCache(t *testing.T, url, prefix string) *statecache.Cache {
	t.Helper()
	cache, err := statecache.Open(statecache.Options{URL: url, Prefix: prefix})
	must(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

func sharedCache(t *testing.T) *statecache.Cache {
	url, prefix := testenv.Redis(t)
	return openCache(t, url, prefix)
}

// retryDelay checks that err asks the sender to wait, for a reason with these words.
func retryDelay(t *testing.T, err error, words string) time.Duration {
	t.Helper()
	p, ok := errors.AsType[*problem.Error](err)
	if !ok || p.Kind != problem.Exhausted || p.RetryAfter <= 0 || !strings.Contains(p.Message, words) {
		t.Fatalf("got %v, want a retry delay and %q", err, words)
	}
	return p.RetryAfter
}

func expectStored(t *testing.T, cache *statecache.Cache, r call.Report, want bool) {
	t.Helper()
	entries, err := cache.Read(t.Context(), []call.Key{r.Key})
	must(t, err)
	log, err := entries[0].Log()
	must(t, err)
	record, _ := call.Fold(r.Key, nil, log)
	if got := record != nil && record.Status() == r.Msg.Status; got != want {
		t.Errorf("%v %v: stored is %v, want %v", r.Key, r.Msg.Status, got, want)
	}
}

func TestATenantPastItsRateWaitsAndOthersDoNot(t *testing.T) {
	t.Parallel()
	cache, now := sharedCache(t), time.Now()
	limiter := ingest.NewLimiter(cache, cache, ingest.Limits{Rate: 10}, func() time.Time { return now })
	var flood []call.Report
	for i := range 50 {
		flood = append(flood, report("loud", strconv.Itoa(i), pb.Status_QUEUED))
	}
	must(t, limiter.Append(t.Context(), flood))
	mixed := []call.Report{report("loud", "more", pb.Status_QUEUED), report("quiet", "one", pb.Status_QUEUED)}
	wait := retryDelay(t, limiter.Append(t.Context(), mixed), `"loud" is sending more`)
	expectStored(t, cache, mixed[0], false)
	expectStored(t, cache, mixed[1], true)
	if now = now.Add(wait); wait < 4*time.Second || wait > 5*time.Second {
		t.Errorf("50 reports at 10 a second gave a wait of %s", wait)
	}
	must(t, limiter.Append(t.Context(), mixed))
}

// onlyNewCallsWait checks what gets in while acme has the call "live" and may start no more.
func onlyNewCallsWait(t *testing.T, cache *statecache.Cache, limiter *ingest.Limiter, words string) {
	t.Helper()
	tries := 0
	probe := func() error {
		tries++
		return limiter.Append(t.Context(), []call.Report{report("acme", fmt.Sprint("probe-", tries), pb.Status_QUEUED)})
	}
	testenv.Eventually(t, "new calls to be held back", func() bool { return probe() != nil })
	batch := []call.Report{report("acme", "new", pb.Status_DIALING), report("acme", "live", pb.Status_IN_PROGRESS), report("acme", "over", pb.Status_BUSY)}
	retryDelay(t, limiter.Append(t.Context(), batch), words)
	for i, r := range batch {
		expectStored(t, cache, r, i > 0)
	}
	must(t, limiter.Append(t.Context(), batch[1:]))
}

func runLimiter(t *testing.T, cache *statecache.Cache, limits ingest.Limits) *ingest.Limiter {
	limiter := ingest.NewLimiter(cache, cache, limits, time.Now)
	must(t, limiter.Append(t.Context(), []call.Report{report("acme", "live", pb.Status_RINGING)}))
	go func() { _ = limiter.Run(t.Context()) }()
	return limiter
}

func TestATenantAtItsLimitOfLiveCallsCanStillEndThem(t *testing.T) {
	t.Parallel()
	cache := sharedCache(t)
	limiter := runLimiter(t, cache, ingest.Limits{LiveCalls: 3})
	onlyNewCallsWait(t, cache, limiter, "limit of 3 live calls")
	must(t, limiter.Append(t.Context(), []call.Report{report("other", "new", pb.Status_QUEUED)}))

	live, _, err := cache.ListLive(t.Context(), "acme", "", 1000)
	must(t, err)
	for _, c := range live {
		must(t, limiter.Append(t.Context(), []call.Report{report("acme", c.Key.ID, pb.Status_CANCELED)}))
	}
	testenv.Eventually(t, "room for a new call", func() bool {
		return limiter.Append(t.Context(), []call.Report{report("acme", "new", pb.Status_DIALING)}) == nil
	})
}

func TestANearlyFullRedisKeepsItsLastRoomForLiveCalls(t *testing.T) {
	t.Parallel()
	server, err := devstack.StartRedis(t.Context(), devstack.RedisOptions{Dir: t.TempDir(), Config: []string{"appendonly no"}})
	must(t, err)
	defer func() { must(t, server.Stop()) }()
	cache := openCache(t, server.URL(), "")
	limiter := runLimiter(t, cache, ingest.Limits{})
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Password: server.Password})
	defer client.Close()
	must(t, client.SetRange(t.Context(), "ballast", 30<<20, "x").Err())
	used, err := strconv.Atoi(client.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"))
	must(t, err)
	must(t, client.ConfigSet(t.Context(), "maxmemory", strconv.Itoa(used*100/94)).Err())
	onlyNewCallsWait(t, cache, limiter, "nearly full")
}

// A gate is a sink that tells when it is called, and waits to be opened.
type gate struct{ entered, open chan struct{} }

func newGate() gate { return gate{make(chan struct{}, 1000), make(chan struct{})} }

func (g gate) Append(context.Context, []call.Report) error {
	g.entered <- struct{}{}
	<-g.open
	return nil
}

func TestTheQueueIsBoundedInBytesAndRecovers(t *testing.T) {
	t.Parallel()
	sink := newGate()
	batcher := ingest.NewBatcher(sink, 1)
	large := []call.Report{{Msg: &pb.Report{Transcript: strings.Repeat("x", 1<<20)}}}
	gone, cancel := context.WithCancel(t.Context())
	cancel() // each report stays in the queue, and its sender does not wait
	queued := 0
	for ; errors.Is(batcher.Append(gone, large), context.Canceled); queued++ {
	}
	if retryDelay(t, batcher.Append(gone, large), "too many reports"); queued < 60 || queued > 70 {
		t.Errorf("the queue took %d MiB, want about 64", queued)
	}
	close(sink.open)
	testenv.Eventually(t, "room in the queue", func() bool { return batcher.Append(t.Context(), large) == nil })
}

// A scriptedStream is a client that sends its requests and then stays connected.
type scriptedStream struct {
	grpc.ServerStream
	ctx      context.Context
	requests chan *pb.ReportRequest
	answered int
}

func (s *scriptedStream) Context() context.Context      { return s.ctx }
func (s *scriptedStream) Send(*pb.ReportResponse) error { s.answered++; return nil }

func (s *scriptedStream) Recv() (*pb.ReportRequest, error) {
	if req, ok := <-s.requests; ok {
		return req, nil
	}
	return nil, io.EOF
}

func TestAStreamAnswersWhatIsInFlightWhenTheServerStops(t *testing.T) {
	t.Parallel()
	sink, stopping := newGate(), errors.New("stopping")
	ctx, stop := context.WithCancelCause(auth.With(t.Context(), &auth.Principal{Tenant: "acme", Scopes: auth.Scopes}))
	stream := &scriptedStream{ctx: ctx, requests: make(chan *pb.ReportRequest)}
	defer close(stream.requests)
	done := make(chan error)
	go func() { done <- (&ingest.Service{Sink: sink, Now: time.Now}).StreamReports(stream) }()
	for range 3 {
		stream.requests <- &pb.ReportRequest{Reports: []*pb.Report{{CallId: "c"}}}
		<-sink.entered
	}
	stop(stopping)
	close(sink.open)
	if err := <-done; !errors.Is(err, stopping) || stream.answered != 3 {
		t.Errorf("the stream answered %d of 3 batches and ended with %v", stream.answered, err)
	}
}

func TestAStreamOfLargeBatchesIsSlowedAndNotRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const batches = 200 // of half a MiB, which is more than the queue holds
		sink, text := newGate(), strings.Repeat("x", 1<<19)
		ctx := auth.With(t.Context(), &auth.Principal{Tenant: "acme", Scopes: auth.Scopes})
		stream := &scriptedStream{ctx: ctx, requests: make(chan *pb.ReportRequest, batches)}
		for range batches {
			stream.requests <- &pb.ReportRequest{Reports: []*pb.Report{{CallId: "c", Transcript: text}}}
		}
		close(stream.requests)
		done := make(chan error)
		go func() {
			done <- (&ingest.Service{Sink: ingest.NewBatcher(sink, 1), Now: time.Now}).StreamReports(stream)
		}()
		synctest.Wait()
		close(sink.open)
		if err := <-done; err != nil || stream.answered != batches {
			t.Errorf("the stream answered %d of %d batches and ended with %v", stream.answered, batches, err)
		}
	})
}
