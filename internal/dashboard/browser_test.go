package dashboard_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/dashboard"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// TestInChromium shares one server and one browser among its parts, since starting them takes most of the time.
func TestInChromium(t *testing.T) {
	t.Parallel()
	s, tab := newSite(t), startChromium(t)
	for _, part := range []struct {
		name string
		run  func(*testing.T, *site, browser)
	}{
		{"watch a campaign", watchCampaign}, {"debug a call", debugCall}, {"compare variants", compareVariants},
		{"ask a question", askQuestion}, {"markup stays text", markupStaysText}, {"another site", anotherSite},
		{"a phone", onAPhone}, {"the platform", runPlatform}, {"among many live calls", amongManyLiveCalls},
	} {
		t.Run(part.name, func(t *testing.T) {
			b := drive(t, tab)
			b.open("about:blank")
			b.open(dashboard.SignInLink(s.url, s.Key, ""))
			b.sees("h1", "Overview")
			part.run(t, s, b)
		})
	}
}

func percent(row *pb.Row, metric string) string {
	return fmt.Sprintf("%.1f%%", 100*row.Values[metric].GetNumberValue())
}

func whole(row *pb.Row, metric string) string { return fmt.Sprint(row.Values[metric].GetNumberValue()) }

func watchCampaign(t *testing.T, s *site, b browser) {
	q := &pb.QueryRequest{Metrics: []string{"calls", "answered", "connect_rate"}, Since: "14d"}
	all := s.query(t, q)[0]
	b.sees(`[data-metric=calls] b`, fmt.Sprint(campaignCalls))
	b.sees(`[data-metric=answered] b`, whole(all, "answered"))
	b.sees(`[data-metric=connect_rate] b`, percent(all, "connect_rate"))
	b.sees("#as-of", "As of", "from counters")
	b.sees("#funnel tbody", "Dialing 600", "In progress "+whole(all, "answered"))
	for _, row := range s.query(t, &pb.QueryRequest{Metrics: []string{"cost"}, By: []string{"currency"}, Where: "answered"}) {
		b.sees(`[data-metric=cost]`, row.Values["cost"].GetStringValue(), row.By["currency"])
	}

	// The chart has the API's days, in the browser's own zone.
	q.Grain, q.TimeZone = "day", "Asia/Kathmandu"
	b.sees("#tz :checked", q.TimeZone)
	zone, tips := must(time.LoadLocation(q.TimeZone))(t), eval[[]string](b, `[...document.querySelectorAll("#volume g")].map(g => g.dataset.tip)`)
	for _, row := range s.query(t, q) {
		date, figures := row.Time.AsTime().In(zone).Format("Mon 2 Jan 2006"), "Calls: "+whole(row, "calls")+"\nAnswered: "+whole(row, "answered")
		if !slices.ContainsFunc(tips, func(tip string) bool { return strings.HasPrefix(tip, date) && strings.HasSuffix(tip, figures) }) {
			t.Errorf("no bar says %s %q among %q", date, figures, tips)
		}
	}

	q.Grain, q.By = "", []string{"region"}
	for _, row := range s.query(t, q) {
		b.sees("#breakdown tbody", row.By["region"]+" "+percent(row, "connect_rate"))
	}
	b.sees("#breakdown .stands-out", "west 25.0%")

	b.choose("#region", "west")
	b.sees(`[data-metric=connect_rate] b`, "25.0%")
	if focused := eval[string](b, "document.activeElement.id"); focused != "region" {
		t.Errorf("after a change of filter the focus is on %q", focused)
	}
	shared := eval[string](b, "location.href")
	b.open("about:blank")
	b.open(shared)
	b.sees(`[data-metric=calls] b`, "200")

	s.Send(&pb.Report{CallId: "ringing-west", Status: pb.Status_RINGING, Region: "west"}, &pb.Report{CallId: "ringing-east", Status: pb.Status_RINGING, Region: "east"})
	s.SendAndWait(&pb.Report{CallId: "just-ended", Status: pb.Status_BUSY, Region: "west"})
	b.sees(`[data-metric=calls] b`, "201")
	b.sees("#live", "Live now 1", "Ringing 1")
	b.click(`#live [data-status=RINGING]`)
	b.sees("#calls tbody", "ringing-west")

	b.open(shared)
	b.choose("#by", "labels.KEY")
	b.sees("#label")
	b.enter("#label", "plan"+kb.Enter)
	b.sees("#breakdown tbody", "gold", "(none)")
	b.click(`#breakdown a[href*="no=labels.plan"]`)
	b.sees(".chip", "Label plan: (none)")
	b.sees("#calls tbody", "just-ended", "call-599")
	if rows := strings.Join(b.texts("#calls tbody tr"), "\n"); strings.Contains(rows, "east") || strings.Contains(rows, "call-596") {
		t.Errorf("calls of other groups are listed:\n%s", rows)
	}
}

func debugCall(t *testing.T, s *site, b browser) {
	began := time.Now().Add(-time.Minute)
	at := func(seconds int) *timestamppb.Timestamp {
		return timestamppb.New(began.Add(time.Duration(seconds) * time.Second))
	}
	const id = "a/../b c?d"
	s.SendAndWait(&pb.Report{CallId: id, At: at(-600), Status: pb.Status_BUSY, To: "+442079460123"})
	s.Send(
		&pb.Report{CallId: id, Attempt: 2, At: at(0), Status: pb.Status_RINGING, To: "+442079460123",
			AgentConfig: must(structpb.NewStruct(map[string]any{"prompt": "Be <brief> & kind", "temperature": 0.25}))(t)},
		&pb.Report{CallId: id, Attempt: 2, At: at(4), Status: pb.Status_IN_PROGRESS, Turns: []*pb.Turn{
			{Role: "agent", Text: "नमस्ते", At: at(6), LatencyMs: new(1240.0), SttMs: new(140.0), LlmMs: new(900.0), TtsMs: new(150.0)}}},
		&pb.Report{CallId: "transfer", ParentCallId: id, Status: pb.Status_DIALING},
	)
	b.do(chromedp.KeyEvent("/"))
	b.sees("#q:focus")
	b.enter("#q", "+44 20 7946-0123"+kb.Enter)
	b.sees("#calls tbody", id+" #2 In progress", id+" Busy")
	b.click(`#calls a[href*="try=2"]`)
	b.sees("#state", "In progress", "Live")
	b.sees("#timeline", "Ringing", "4 s", "In progress")
	b.sees("#transcript", "Agent 0:02 नमस्ते 1,240 ms STT 140 · LLM 900 · TTS 150")
	b.sees("#config", `"prompt": "Be <brief> & kind"`, `"temperature": 0.25`)
	b.sees("#attempts", "#1", "Busy", "#2")
	b.sees("#legs", "transfer")

	s.SendAndWait(&pb.Report{
		CallId: id, Attempt: 2, At: at(34), Status: pb.Status_FAILED, EndReason: "pipeline-error", Currency: "GBP",
		Costs: map[string]string{"llm": "0.0125", "telephony": "0.03"}, Events: []*pb.Event{{Kind: "error", Text: "the model timed out"}},
	})
	b.sees("#state", "Failed")
	b.sees("#facts", "End reason pipeline-error", "Talk time 30 s", "llm 0.0125 GBP", "Total "+s.Get(id).Cost+" GBP")
	b.sees("#events", "Error 0:30 the model timed out")
}

func compareVariants(t *testing.T, s *site, b browser) {
	b.click(`nav a[href^="/compare"]`)
	check := func(req *pb.CompareRequest, verdict pb.Verdict) {
		t.Helper()
		res := must(s.metrics.Compare(s.As(s.Key), req))(t)
		if res.Verdict != verdict {
			t.Fatalf("the API's verdict is %v", res.Verdict)
		}
		b.sees(fmt.Sprintf("[data-verdict=%v]", verdict), res.Summary)
		for _, v := range res.Variants {
			b.sees(".intervals tbody", fmt.Sprintf("%.1f%% %.1f%% – %.1f%% %v %v", 100**v.Rate, 100**v.Low, 100**v.High, *v.Successes, *v.Calls))
		}
	}
	req := &pb.CompareRequest{Rate: `disposition == "interested"`, Where: "answered", By: "agent_version", Since: "14d"}
	check(req, pb.Verdict_LEADER)
	b.sees(".verdict h2", "v2 leads")
	for _, v := range must(s.metrics.Compare(s.As(s.Key), req))(t).Variants {
		b.sees("#mix tbody", fmt.Sprintf("%.1f%%", 100**v.Rate))
	}

	b.choose("#rate", "connect_rate")
	check(&pb.CompareRequest{Rate: "connect_rate", By: "agent_version", Since: "14d"}, pb.Verdict_TOO_EARLY)
	b.choose("#by", "region")
	check(&pb.CompareRequest{Rate: "connect_rate", By: "region", Since: "14d"}, pb.Verdict_SOME_BEHIND)
}

func askQuestion(t *testing.T, s *site, b browser) {
	b.click(`nav a[href^="/custom"]`)
	b.sees("#preview", "as you type")
	// The caret stays where it was when a change of measure has redrawn the page.
	b.enter("#value", "talk_s")
	eval[bool](b, `document.querySelector("#aggregate").dispatchEvent(new Event("change", {bubbles: true}))`)
	b.sees("#value-problem", "talk_s")
	b.do(chromedp.KeyEvent("ecs > 60"))
	b.sees("#value-problem", "talk_secs")
	b.enter("#value", "talk_seconds > 60")
	b.enter("#where", "answered")
	draft := &pb.Metric{Name: "long_rate", Aggregate: "ratio", Value: "talk_seconds > 60", Where: "answered"}
	want := percent(must(s.metrics.PreviewMetric(s.As(s.Key), &pb.PreviewMetricRequest{Metric: draft, Query: &pb.QueryRequest{Since: "14d"}}))(t).Rows[0], "long_rate")
	b.sees("#preview .answer", want)

	// What is typed while a change of view is on its way stays.
	eval[bool](b, `(document.querySelector("#by").dispatchEvent(new Event("change", {bubbles: true})), document.querySelector("#name").value = "Long rate", true)`)
	b.sees("#preview .answer", want)
	if name := eval[string](b, `document.querySelector("#name").value`); name != "Long rate" {
		t.Errorf("the name is %q", name)
	}
	b.click("#save")
	b.sees("#name-problem", "lower-case")
	b.enter("#name", "long_rate")
	b.click("#save")
	b.sees("#saved", "long_rate", "On demand")
	b.click("#to-tile")
	b.sees(`#custom-tiles [data-metric=long_rate]`, want)

	b.click(`nav a[href^="/custom"]`)
	b.click(`#saved a[aria-label="Edit long_rate"]`)
	b.sees("#view h2", "Edit long_rate")
	b.click("#materialize")
	b.enter("#every", "1m")
	b.enter("#keep", "region, language")
	b.click("#save")
	b.sees("#saved", "Every 1m")
	must(s.metrics.ApplyViews(s.As(s.Key), &pb.ViewsRequest{}))(t)
	b.do(chromedp.Reload())
	b.sees("#saved", "Every 1m Ready")
	saved := must(s.metrics.ListMetrics(s.As(s.Key), &pb.ListMetricsRequest{}))(t).Metrics
	if len(saved) != 1 || saved[0].Where != draft.Where || !slices.Equal(saved[0].Materialize.GetBy(), []string{"region", "language"}) {
		t.Errorf("the API has %v", saved)
	}

	eval[bool](b, "(window.confirm = () => true, true)")
	b.click(`#saved button`)
	b.sees("#saved", "None yet")
}

func markupStaysText(t *testing.T, s *site, b browser) {
	const markup = `"></option></select></pre><img id=planted src=x onerror="document.title='ran'">`
	s.SendAndWait(&pb.Report{
		CallId: markup, Status: pb.Status_COMPLETED, Region: markup, AgentVersion: markup, Disposition: markup, Summary: markup,
		Transcript: markup, EndReason: markup, To: markup, RecordingUrl: "javascript:document.title='ran'", Labels: map[string]string{markup: markup},
		Turns: []*pb.Turn{{Role: markup, Text: markup}}, Events: []*pb.Event{{Kind: markup, Text: markup}},
		AgentConfig: must(structpb.NewStruct(map[string]any{markup: markup}))(t),
	})
	text := url.QueryEscape(markup)
	for path, holder := range map[string]string{
		"/": "#breakdown", "/calls?q=" + text: "#calls", "/call?id=" + text: "#transcript .turns p", "/compare": ".intervals", "/custom?saved=x&aggregate=count&where=" + text: "main",
	} {
		b.open(s.url + path)
		if b.sees(holder); holder != "main" {
			b.sees(holder, markup)
		}
		if eval[bool](b, `!!document.querySelector("#planted, [href^=javascript]") || document.title == "ran"`) {
			t.Errorf("%s took a call's text for markup", path)
		}
	}
}

// anotherSite serves pages at "localhost", which is another site than 127.0.0.1.
func anotherSite(t *testing.T, s *site, b browser) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<html><form method=post action="%s/custom?name=forged&aggregate=count"><button>Send</button></form><a href="%s">Link</a>`,
			s.url, dashboard.SignInLink(s.url, s.PlatformKey, ""))
	}))
	defer other.Close()
	elsewhere := strings.Replace(other.URL, "127.0.0.1", "localhost", 1)
	b.open(elsewhere)
	b.click("button")
	b.sees("body", "cross-origin request")
	b.open(elsewhere)
	b.click("a")
	b.sees("#sign-in:not([data-opened])")
	b.open(s.url + "/custom")
	b.sees("span.tenant", "default")
	b.sees("#saved", "None yet")
}

func onAPhone(t *testing.T, s *site, b browser) {
	b.do(chromedp.EmulateViewport(360, 740))
	defer b.do(chromedp.EmulateViewport(1280, 900))
	for _, path := range []string{"/?range=dates", "/calls", "/call?id=call-3", "/compare", "/custom?aggregate=count"} {
		b.open(s.url + path)
		if over := eval[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 {
			t.Errorf("%s is %d pixels wider than the screen", path, over)
		}
	}
}

func runPlatform(t *testing.T, s *site, b browser) {
	s.SendAndWait(&pb.Report{Tenant: "demo", CallId: "call-3", Status: pb.Status_COMPLETED, TalkSeconds: new(120.0)})
	b.click("#sign-out")
	b.sees("h1", "Sign in")
	b.open(s.url + "/calls?q=call-3")
	b.enter("#key", "cf_wrong"+kb.Enter)
	b.sees(".problem", "unknown")
	b.enter("#key", s.PlatformKey+kb.Enter)
	b.sees("#calls tbody", "call-3 default", "call-3 demo")

	b.open(dashboard.SignInLink(s.url, s.PlatformKey, "demo"))
	b.sees("#demo", "Demo data")
	b.sees(`[data-metric=calls]`, "Calls 1")
	b.choose("#tenant", "default")
	calls := whole(s.query(t, &pb.QueryRequest{Metrics: []string{"calls"}})[0], "calls")
	b.sees(`[data-metric=calls] b`, calls)
	if labels := b.texts("#demo"); len(labels) > 0 {
		t.Errorf("a real tenant is labelled %q", labels)
	}

	if err := s.Server.Store.SaveCheck(t.Context(), &records.Check{FinishedAt: time.Now(), Calls: 600, Found: 3, Mended: 2}); err != nil {
		t.Fatal(err)
	}
	b.click(`nav a[href^="/platform"]`)
	b.sees("#reconciliation", "Differs", "600 calls", "3 differences, 2 repaired")
	b.sees("#usage tbody", "default "+calls, "demo 1 1 100.0% 2")
	accepted := s.Server.Ingest.Stats.Accepted.Load()
	b.sees("#reports b", fmt.Sprintf("%d,%03d", accepted/1000, accepted%1000))
	b.sees("#rows", fmt.Sprint(s.Server.Finalizer.Stats.Inserted.Load(), " inserted"))
	b.sees("#pipeline", "This process only")
	for _, view := range must(s.metrics.ListViews(s.As(s.PlatformKey), &pb.ViewsRequest{}))(t).Views {
		b.sees("#views tbody", view.Name)
	}
}

func amongManyLiveCalls(t *testing.T, s *site, b browser) {
	reports := []*pb.Report{{CallId: "live-leg", ParentCallId: "call-7", To: "+13035550007", Status: pb.Status_RINGING}}
	for i := range 2001 {
		reports = append(reports, &pb.Report{CallId: fmt.Sprint("queued-", i), Status: pb.Status_QUEUED})
	}
	s.Send(reports...)
	s.SendAndWait(&pb.Report{CallId: "stored-leg", ParentCallId: "call-7", Status: pb.Status_BUSY})
	for path, stored := range map[string]string{"/calls?q=13035550007": "call-7", "/call?id=call-7": "stored-leg"} {
		if first := request(t, s.url+path, s.Key, "").body; strings.Contains(first, "live-leg") || !strings.Contains(first, stored) {
			t.Errorf("%s should come at once, with the stored calls only:\n%s", path, first)
		}
		b.open(s.url + path)
		b.sees("#calls, #legs", "live-leg", stored)
	}
}
