package dashboard_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const campaignCalls = 600

// campaign returns three days of calls. One in four connects in the region "west" and three in four elsewhere,
// and the version "v2" leaves far more people interested than "v1".
func campaign(tenant string) (reports []*pb.Report) {
	begin := time.Now().Add(-72 * time.Hour)
	for i := range campaignCalls {
		id, at := fmt.Sprintf("call-%d", i), begin.Add(time.Duration(i)*7*time.Minute)
		report := func(status pb.Status, after int) *pb.Report {
			r := &pb.Report{Tenant: tenant, CallId: id, Status: status, At: timestamppb.New(at.Add(time.Duration(after) * time.Second))}
			reports = append(reports, r)
			return r
		}
		first := report(pb.Status_DIALING, 0)
		first.Direction, first.From, first.To = pb.Direction_OUTBOUND, "+12025550100", fmt.Sprintf("+1303555%04d", i)
		first.Agent, first.Campaign, first.Language = "renewals", "spring", "en"
		first.Region, first.AgentVersion = []string{"east", "north", "west"}[i%3], []string{"v1", "v2"}[i/12%2]
		first.Labels = map[string]string{"plan": []string{"gold", ""}[i%2]}
		if (i/3%4 == 0) != (first.Region == "west") {
			report(pb.Status_NO_ANSWER, 30)
			continue
		}
		report(pb.Status_IN_PROGRESS, 5)
		last := report(pb.Status_COMPLETED, 20+i%100)
		last.Disposition, last.Cost, last.Currency = "refused", "0.25", []string{"USD", "EUR"}[i%2]
		if (i%5 == 0) != (first.AgentVersion == "v2") {
			last.Disposition = "interested"
		}
	}
	return reports
}

// A site is a server whose default tenant has run the campaign.
type site struct {
	*servertest.Env
	url     string
	metrics pb.MetricsServiceClient
}

func newSite(t testing.TB) *site {
	env := servertest.Start(t, func(c *server.Config) { c.DemoTenant = "demo" })
	env.SendAndWait(campaign("")...)
	return &site{env, env.Server.URL(), pb.NewMetricsServiceClient(env.Conn)}
}

func (s *site) query(t *testing.T, q *pb.QueryRequest) []*pb.Row {
	t.Helper()
	return must(s.metrics.Query(s.As(s.Key), q))(t).Rows
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// A reply is a response that has been read. Redirects are not followed.
type reply struct {
	code    int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

// request sends a GET or, given a form, a POST, signed in with the key, and with pairs of header names and values.
func request(t testing.TB, url, key, form string, headers ...string) reply {
	t.Helper()
	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, strings.NewReader(form)))(t)
	if form != "" {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	req.AddCookie(&http.Cookie{Name: "callfold_key", Value: key})
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	return reply{res.StatusCode, res.Header, res.Cookies(), string(must(io.ReadAll(res.Body))(t))}
}

func (r reply) table(t testing.TB) [][]string {
	t.Helper()
	if !strings.HasPrefix(r.header.Get("Content-Type"), "text/csv") {
		t.Fatalf("got status %d and no CSV: %s", r.code, r.body)
	}
	return must(csv.NewReader(strings.NewReader(r.body)).ReadAll())(t)
}

// startChromium starts a browser that can reach nothing but this machine.
func startChromium(t *testing.T) context.Context {
	spec := devstack.Spec{Name: "chromium", Aliases: []string{"chromium-browser", "google-chrome"}, Apt: "chromium"}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(must(devstack.Program(t.Context(), spec, os.Stderr))(t)),
		chromedp.DisableGPU, chromedp.WindowSize(1280, 900), chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Env("TZ=Asia/Kathmandu"),
	)
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopAllocator)
	ctx, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// A browser drives one tab for one test, which fails if a script throws or the content policy refuses anything.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func drive(t *testing.T, tab context.Context) browser {
	ctx, cancel := context.WithTimeout(tab, 3*time.Minute)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err != nil {
				return
			} else if m.IsException() || m.Source == "security" {
				t.Errorf("the browser says: %s", m.Text)
			}
		}
	}()
	t.Cleanup(func() { cancel(); <-done })
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
}

func eval[T any](b browser, script string, args ...any) T {
	b.t.Helper()
	return must(chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(script, args...))))(b.t)
}

// textsScript gives the text of each match, with single spaces, once the page has loaded and is not being replaced.
const textsScript = `document.readyState != "complete" || document.querySelector("[aria-busy]") ? [] :
	[...document.querySelectorAll(%q)].map(e => e.innerText.replace(/\s+/g, " ").trim())`

func (b browser) texts(selector string) []string {
	b.t.Helper()
	return eval[[]string](b, textsScript, selector)
}

// sees waits until what the selector matches holds each of the texts.
func (b browser) sees(selector string, texts ...string) {
	b.t.Helper()
	var got string
	seen := false
	defer func() {
		if !seen {
			b.t.Logf("it held %q", got)
		}
	}()
	testenv.Eventually(b.t, fmt.Sprintf("%s to hold %q", selector, texts), func() bool {
		// This fails while one page gives way to the next.
		found, _ := chromedp.Run(b.ctx, chromedp.Evaluate[[]string](fmt.Sprintf(textsScript, selector)))
		got, seen = strings.Join(found, " | "), len(found) > 0
		for _, text := range texts {
			seen = seen && strings.Contains(got, text)
		}
		return seen
	})
}

// click activates an element in one step, since a refresh may replace it between finding it and pointing at it.
func (b browser) click(selector string) {
	b.t.Helper()
	b.sees(selector)
	eval[bool](b, `(document.querySelector(%q).click(), true)`, selector)
}

// enter replaces the text of a field, key by key.
func (b browser) enter(selector, text string) {
	b.t.Helper()
	eval[bool](b, `(e => (e.focus(), e.select(), true))(document.querySelector(%q))`, selector)
	b.do(chromedp.KeyEvent(text))
}

func (b browser) choose(selector, value string) {
	b.t.Helper()
	b.sees(selector)
	if !eval[bool](b, `(e => (e.focus(), e.value = %q, e.dispatchEvent(new Event("change", {bubbles: true})), e.selectedIndex >= 0))(document.querySelector(%q))`, value, selector) {
		b.t.Fatalf("%s has no option %q", selector, value)
	}
}
