package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/providers"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// webhookPatience is how long a request waits for Redis, since several providers never retry.
	// Retell gives up after 10 seconds.
	webhookPatience = 8 * time.Second
	webhookRetry    = 100 * time.Millisecond
	// maxHeldBytes bounds the requests that wait. Each counts its body and heldOverhead for its connection.
	maxHeldBytes = 256 << 20
	heldOverhead = 32 << 10
)

// WebhookPattern is the route that Webhooks must be served at.
var WebhookPattern = auth.WebhookPath("{provider}", "{token}")

// Webhooks takes the callbacks of providers. It leaves the limit on a body's size to the Gateway.
type Webhooks struct {
	// Requests counts by provider and result, and Unknown by provider and kind.
	Requests, Unknown *prometheus.CounterVec

	known    *auth.Webhooks
	ingest   pb.IngestServiceServer
	held     *semaphore.Weighted
	warnings *rate.Limiter
}

// NewWebhooks returns the handler.
func NewWebhooks(known *auth.Webhooks, ingest pb.IngestServiceServer) *Webhooks {
	return &Webhooks{
		known: known, ingest: ingest,
		held: semaphore.NewWeighted(maxHeldBytes), warnings: rate.NewLimiter(1, 10),
		Requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "callfold_webhook_requests_total", Help: "Requests to webhooks, by result.",
		}, []string{"provider", "result"}),
		Unknown: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "callfold_webhook_unknown_total", Help: "Statuses, reasons and times from providers that were not understood.",
		}, []string{"provider", "kind"}),
	}
}

// ServeHTTP answers 200 only once the payload's reports are durable. A repeat changes nothing.
func (h *Webhooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	provider, ok := providers.Lookup(r.PathValue("provider"))
	if !ok {
		http.NotFound(w, r)
		return
	}
	if r.Method != http.MethodPost && r.Method != http.MethodGet {
		w.Header().Set("Allow", "GET, POST")
		http.Error(w, "a webhook takes GET and POST", http.StatusMethodNotAllowed)
		return
	}
	hook, err := h.known.Open(r.Context(), provider.Name, r.PathValue("token"))
	if err != nil {
		h.refuse(w, provider.Name, "", err)
		return
	}
	reports, size, err := h.read(r, provider, &hook)
	result := "ignored"
	if len(reports) > 0 {
		result, err = "accepted", h.store(auth.With(r.Context(), hook.Principal), reports, size)
	}
	if err != nil {
		h.refuse(w, provider.Name, hook.Principal.KeyID, err)
		return
	}
	h.Requests.WithLabelValues(provider.Name, result).Inc()
	w.Header().Set("Content-Type", provider.Ack.ContentType)
	_, _ = io.WriteString(w, provider.Ack.Body) // the reports are safe, whether or not the provider hears
}

// read checks a request's signature, and returns its reports and the size of its payload.
func (h *Webhooks) read(r *http.Request, provider providers.Provider, hook *auth.Webhook) ([]*pb.Report, int, error) {
	received := time.Now()
	buffer := bytes.NewBuffer(make([]byte, 0, min(r.ContentLength, call.MaxReportBytes)+bytes.MinRead))
	if _, err := buffer.ReadFrom(r.Body); err != nil {
		return nil, 0, &problem.Error{Kind: problem.Invalid, Message: "the body is cut short or over 16 MiB", Cause: err}
	}
	body := buffer.Bytes()
	// A proxy changes the scheme, host and prefix, and its headers can say anything.
	called, err := url.Parse(hook.PublicURL + r.URL.EscapedPath())
	if err != nil {
		return nil, 0, problem.New(problem.Invalid, "the URL is malformed") // the error would show the token
	}
	called.RawQuery = r.URL.RawQuery
	if err := provider.Verify(providers.Request{URL: called, Header: r.Header, Body: body, Now: received}, hook.Secret); err != nil {
		return nil, 0, problem.New(problem.Unauthenticated, "%s", err)
	}

	query := r.URL.Query()
	opts := providers.Options{
		Zone: hook.Location, Currency: hook.Currency, HangupOnly: hook.HangupOnly, CallID: query.Get("call_id"), Now: received, Live: true,
		Unknown: func(kind string) { h.Unknown.WithLabelValues(provider.Name, kind).Inc() },
	}
	if text := query.Get("attempt"); text != "" {
		attempt, err := strconv.ParseUint(text, 10, 32)
		if err != nil || attempt > call.MaxAttempt {
			return nil, 0, problem.New(problem.Invalid, "the URL's attempt must be a whole number up to %d", call.MaxAttempt)
		}
		opts.Attempt = uint32(attempt)
	}
	tenant := cmp.Or(query.Get("tenant"), hook.Tenant)
	if tenant == "" {
		return nil, 0, problem.New(problem.Invalid, "a platform webhook needs ?tenant=NAME in its URL")
	}
	if hook.Tenant != "" && tenant != hook.Tenant {
		return nil, 0, problem.New(problem.Denied, "the URL names another tenant than the webhook's")
	}

	payload, err := webhookPayload(r, body)
	if err != nil {
		return nil, 0, problem.New(problem.Invalid, "%s", err)
	}
	reports, err := provider.Decode(payload, opts)
	if err != nil {
		return nil, 0, problem.New(problem.Invalid, "%s", err)
	}
	for _, report := range reports {
		report.Tenant = tenant
		if report.At == nil {
			report.At = timestamppb.New(received) // and not when Redis came back
		}
		// Reports that only mark an instant name no provider, and need no labels.
		if report.Provider != "" && len(hook.Labels) > 0 {
			if report.Labels == nil {
				report.Labels = make(map[string]string, len(hook.Labels))
			}
			maps.Copy(report.Labels, hook.Labels)
		}
	}
	return reports, len(payload), nil
}

// webhookPayload returns what an adapter reads: JSON, or fields that are form-encoded however they came.
func webhookPayload(r *http.Request, body []byte) ([]byte, error) {
	if len(body) == 0 {
		return []byte(r.URL.RawQuery), nil
	}
	// A body of any other type, or of none, is left to the adapter.
	kind, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		return body, nil
	}
	form, err := multipart.NewReader(bytes.NewReader(body), params["boundary"]).ReadForm(call.MaxBatchBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the multipart body: %w", err)
	}
	return []byte(url.Values(form.Value).Encode()), form.RemoveAll()
}

// store hands reports to ingest and rides out a short outage, even if the provider stops waiting.
func (h *Webhooks) store(ctx context.Context, reports []*pb.Report, size int) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), webhookPatience)
	defer cancel()
	err := h.report(ctx, reports)
	weight := int64(size + heldOverhead)
	if !passing(err) || !h.held.TryAcquire(weight) {
		return err
	}
	defer h.held.Release(weight)
	for passing(err) {
		select {
		case <-ctx.Done():
			return err
		case <-time.After(webhookRetry):
			err = h.report(ctx, reports)
		}
	}
	return err
}

func passing(err error) bool {
	return problem.Is(err, problem.Unavailable) || problem.Is(err, problem.Exhausted)
}

func (h *Webhooks) report(ctx context.Context, reports []*pb.Report) error {
	response, err := h.ingest.Report(ctx, &pb.ReportRequest{Reports: reports})
	if rejected := response.GetRejected(); len(rejected) > 0 {
		return problem.New(problem.Invalid, "%s %s", rejected[0].Field, rejected[0].Message)
	}
	if errors.Is(err, context.DeadlineExceeded) && !passing(err) {
		return problem.Down("Redis", err)
	}
	return err
}

// webhookRefusals differs from the API's codes in one way: providers that retry at all retry a 503, and not always a 429.
var webhookRefusals = map[problem.Kind]struct {
	code   int
	result string
}{
	problem.Invalid:         {http.StatusBadRequest, "invalid"},
	problem.Unauthenticated: {http.StatusUnauthorized, "unauthorized"},
	problem.Denied:          {http.StatusForbidden, "unauthorized"},
	problem.NotFound:        {http.StatusNotFound, "unauthorized"},
	problem.Exhausted:       {http.StatusServiceUnavailable, "failed"},
	problem.Unavailable:     {http.StatusServiceUnavailable, "failed"},
}

// refuse answers with an error and logs it, since nobody reads what a provider is told. It never logs the URL.
func (h *Webhooks) refuse(w http.ResponseWriter, provider, id string, err error) {
	code, result, message := http.StatusInternalServerError, "failed", "internal error"
	if p, ok := errors.AsType[*problem.Error](err); ok {
		if refusal, ok := webhookRefusals[p.Kind]; ok {
			code, result, message = refusal.code, refusal.result, p.Message
		}
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		code = http.StatusRequestEntityTooLarge
	}
	h.Requests.WithLabelValues(provider, result).Inc()
	if h.warnings.Allow() {
		slog.Warn("refused a webhook request", "provider", provider, "webhook", id, "status", code, "error", err)
	}
	http.Error(w, message, code)
}
