package gateway_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/gateway"
	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func (s *hookSite) flushed(id string) *pb.Call {
	s.t.Helper()
	if _, err := s.Ingest.Flush(s.As(s.Key), &pb.FlushRequest{Calls: []*pb.CallRef{{CallId: id}}}); err != nil {
		s.t.Fatal(err)
	}
	return s.Get(id)
}

func TestWebhookOfEachProvider(t *testing.T) {
	s := newHookSite(t, servertest.Start(t))
	for provider, id := range map[string]string{"bolna": "b1", "exotel": "e1", "plivo": "p1", "retell": "r1", "telnyx": "t1", "twilio": "CA1", "vapi": "v1"} {
		link, payloads := s.create(provider, "--label", "team=a;b"), providerCall(t, provider)
		if provider == "twilio" {
			payloads = append(payloads, "CallSid=CA1&AnsweredBy=human") // it has no time
		}
		for _, payload := range slices.Backward(payloads) {
			if answer := s.post(http.StatusOK, link, payload); answer != "{}" && answer != "<Response/>" {
				t.Errorf("%s was answered %q", provider, answer)
			}
		}
		first := s.flushed(id)
		if first.Status != pb.Status_COMPLETED || int(first.GetTalkSeconds()) != 30 || first.Provider != provider || first.Labels["team"] != "a;b" ||
			first.EndedAt.AsTime() != time.Date(2026, 3, 4, 9, 0, 40, 0, time.UTC) {
			t.Errorf("%s gave %v", provider, first)
		}
		for _, payload := range payloads {
			s.post(http.StatusOK, link, payload)
		}
		if again := s.flushed(id); !proto.Equal(first, again) {
			t.Errorf("a replay changed %v into %v", first, again)
		}
	}

	s.post(http.StatusOK, s.create("twilio")+"?CallSid=by-get&CallStatus=busy", "")
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	if err := errors.Join(parts.WriteField("CallSid", "in-parts"), parts.WriteField("Status", "busy"), parts.Close()); err != nil {
		t.Fatal(err)
	}
	r := s.signed(s.create("exotel"), body.String(), time.Now())
	r.Header.Set("Content-Type", parts.FormDataContentType())
	s.expect(http.StatusOK, r)
	for _, id := range []string{"by-get", "in-parts"} {
		if got := s.Get(id); got.Status != pb.Status_BUSY {
			t.Errorf("got %v", got)
		}
	}
}

func TestWebhookJoinsCarrierAndAgentInOneRow(t *testing.T) {
	s := newHookSite(t, servertest.Start(t))
	link := s.create("twilio", "--platform", "--hangup-only")
	s.post(http.StatusBadRequest, link, providerCall(t, "twilio")[0])
	for _, payload := range providerCall(t, "twilio") {
		s.post(http.StatusOK, link+"?call_id=order%2F17&attempt=2&tenant="+servertest.Tenant, payload)
	}
	if got := s.Get("order/17"); got.Status != pb.Status_TRANSCRIBING || got.GetRevision() != 0 {
		t.Errorf("before the agent's outcome: %v", got)
	}
	s.SendAndWait(&pb.Report{CallId: "order/17", Attempt: 2, At: timestamppb.Now(), Status: pb.Status_COMPLETED, Disposition: "paid"})
	if got := s.Get("order/17"); got.Status != pb.Status_COMPLETED || got.GetRevision() != 1 || got.ProviderCallId != "CA1" || got.GetTalkSeconds() != 30 {
		t.Errorf("after it: %v", got)
	}
}

func TestWebhookRefusals(t *testing.T) {
	var log lockedLog
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))
	s := newHookSite(t, servertest.Start(t))
	twilio, retell, bolna := s.create("twilio"), s.create("retell"), s.create("bolna")
	const busy = "CallSid=c&CallStatus=busy"

	tampered := s.signed(twilio, busy, time.Now())
	tampered.Body = io.NopCloser(strings.NewReader(strings.Replace(busy, "=c", "=d", 1)))
	s.expect(http.StatusUnauthorized, tampered)
	s.expect(http.StatusUnauthorized, s.signed(retell, providerCall(t, "retell")[0], time.Now().Add(-6*time.Minute)))
	s.post(http.StatusForbidden, twilio+"?tenant=other", busy)
	s.post(http.StatusNotFound, twilio+"X", busy)
	s.post(http.StatusNotFound, strings.Replace(twilio, "twilio", "exotel", 1), "CallSid=c&Status=busy")
	s.post(http.StatusRequestEntityTooLarge, bolna, strings.Repeat(" ", call.MaxBatchBytes+1))
	for cause, r := range map[string][2]string{
		"attempt": {twilio + "?attempt=two", busy}, "call_id": {twilio + "?call_id=%00", busy}, "JSON": {bolna, busy},
	} {
		if answer := s.post(http.StatusBadRequest, r[0], r[1]); !strings.Contains(answer, cause) {
			t.Errorf("%q does not name %s", answer, cause)
		}
	}
	if n := s.Server.Ingest.Stats.Accepted.Load(); n != 0 {
		t.Errorf("%d reports were taken", n)
	}
	s.Stop()
	text := log.String()
	if !strings.Contains(text, "refused a webhook request") || strings.Contains(text, path.Base(twilio)) || strings.Contains(text, providerSecret) {
		t.Errorf("the log should name refusals and no secrets:\n%s", text)
	}
}

func TestNewWebhookTakesABurstAtOnce(t *testing.T) {
	s := newHookSite(t, servertest.Start(t))
	link := s.create("exotel")
	var burst sync.WaitGroup
	for range 100 {
		r := s.signed(link, "CallSid=c&Status=busy", time.Now())
		burst.Go(func() {
			if code, body := s.deliver(r); code != http.StatusOK {
				t.Errorf("got %d %s", code, body)
			}
		})
	}
	burst.Wait()
}

type lockedLog struct {
	mu sync.Mutex
	strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Builder.Write(p)
}

func TestWebhookCountsWhatItCannotUse(t *testing.T) {
	s := newHookSite(t, servertest.Start(t))
	link := s.create("vapi")
	known, err := auth.NewWebhooks(t.Context(), s.Server.Store)
	if err != nil {
		t.Fatal(err)
	}
	handler, mux := gateway.NewWebhooks(known, s.Server.Ingest), http.NewServeMux()
	mux.Handle(gateway.WebhookPattern, handler)
	for _, body := range []string{`{"message":{"type":"hang"}}`, `{"message":{"type":"status-update","status":"napping","call":{"id":"c"}}}`, "{"} {
		mux.ServeHTTP(httptest.NewRecorder(), s.signed(link, body, time.Now()))
	}
	for label, counters := range map[string]*prometheus.CounterVec{
		"ignored": handler.Requests, "accepted": handler.Requests, "invalid": handler.Requests, "status": handler.Unknown,
	} {
		var metric dto.Metric
		if err := counters.WithLabelValues("vapi", label).Write(&metric); err != nil || metric.Counter.GetValue() != 1 {
			t.Errorf("%s: %v, %v", label, metric.Counter, err)
		}
	}
}

func TestWebhookCommands(t *testing.T) {
	s := newHookSite(t, servertest.Start(t))
	for cause, flags := range map[string]string{
		"--secret-file": "twilio", "--tz": "exotel", "time zone": "exotel --tz India", "bolna, exotel": "skype",
		"public key": "telnyx --secret-file -", "takes no secret": "bolna --secret-file -", "ISO 4217": "bolna --currency rupees",
		"public URL": "bolna --public-url example.com", "label": "bolna --label team=",
	} {
		_, errs, status := s.command("s", strings.Fields("create --tenant a --public-url "+proxyURL+" --provider "+flags)...)
		if status == 0 || !strings.Contains(errs, cause) {
			t.Errorf("%s: status %d, and %q does not name %q", flags, status, errs, cause)
		}
	}

	link := s.create("twilio")
	s.post(http.StatusOK, link, "CallSid=c&CallStatus=busy")
	stored, err := s.Server.Store.Webhooks(t.Context(), "")
	if err != nil || len(stored) != 1 || bytes.Contains(stored[0].SealedSecret, []byte(providerSecret)) {
		t.Fatalf("stored: %v, %v", stored, err)
	}
	id := stored[0].ID
	var listed struct{ Webhooks []struct{ ID string } }
	out, _, _ := s.command("", "list", "--json")
	if err := json.Unmarshal([]byte(out), &listed); err != nil || listed.Webhooks[0].ID != id || strings.Contains(out, path.Base(link)) {
		t.Errorf("listed %s: %v", out, err)
	}
	if out, _, _ := s.command("", "list", "--tenant", "other"); strings.Contains(out, id) {
		t.Errorf("another tenant's list has it: %s", out)
	}
	if auth.RevokeWebhook(t.Context(), s.Server.Store, "other", id, time.Now()) == nil {
		t.Error("another tenant revoked it")
	}
	if _, errs, status := s.command("", "revoke", id); status != 0 {
		t.Fatal(errs)
	}
	testenv.Eventually(t, "the revoked URL is refused", func() bool {
		code, _ := s.deliver(s.signed(link, "CallSid=c&CallStatus=busy", time.Now()))
		return code == http.StatusNotFound
	})
	if out, _, _ := s.command("", "list"); !strings.Contains(out, "revoked") {
		t.Errorf("listed %s", out)
	}
}

// refusalSignal tells of each request that ingest could not take.
type refusalSignal struct {
	pb.IngestServiceServer
	refused chan struct{}
}

func (s refusalSignal) Report(ctx context.Context, req *pb.ReportRequest) (*pb.ReportResponse, error) {
	res, err := s.IngestServiceServer.Report(ctx, req)
	if err != nil {
		select {
		case s.refused <- struct{}{}:
		default:
		}
	}
	return res, err
}

func TestWebhookOutlastsOutages(t *testing.T) {
	stack := testenv.Stack(t)
	s := newHookSite(t, servertest.Start(t, func(c *server.Config) { c.RedisURL, c.PostgresURL = stack.Redis.URL(), stack.Postgres.URL() }))
	link := s.create("twilio")
	known, err := auth.NewWebhooks(t.Context(), s.Server.Store)
	if err != nil {
		t.Fatal(err)
	}
	ingest, mux := refusalSignal{s.Server.Ingest, make(chan struct{}, 1)}, http.NewServeMux()
	mux.Handle(gateway.WebhookPattern, gateway.NewWebhooks(known, ingest))
	send := func(link, id string) int {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, s.signed(link, "CallStatus=busy&CallSid="+id, time.Now()))
		return w.Code
	}

	stack.Postgres.Kill()
	// An unknown token causes a reload, and one that fails must leave the last copy in place.
	if unknown, known := send(link+"X", "c"), send(link, "no-postgres"); unknown != http.StatusServiceUnavailable || known != http.StatusOK {
		t.Errorf("without PostgreSQL: %d for an unknown URL and %d for a known one", unknown, known)
	}
	if err := stack.Postgres.Start(t.Context()); err != nil {
		t.Fatal(err)
	}

	stack.Redis.Kill()
	answered := make(chan int, 1)
	go func() { answered <- send(link, "no-redis") }()
	select {
	case code := <-answered:
		t.Fatalf("answered %d without Redis", code)
	case <-ingest.refused:
	}
	if err := stack.Redis.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if code := <-answered; code != http.StatusOK {
		t.Fatalf("answered %d once Redis was back", code)
	}
	for _, id := range []string{"no-postgres", "no-redis"} {
		testenv.Eventually(t, id+" is stored", func() bool {
			got, err := s.Calls.GetCall(s.As(s.Key), &pb.GetCallRequest{CallId: id})
			return err == nil && got.Status == pb.Status_BUSY && got.GetRevision() == 1
		})
	}
}
