package metrics

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestAMistakeIsShownAtItsPositionWithTheNearestName(t *testing.T) {
	for source, want := range map[string]string{
		`answered && talk_secs > 10`:  "at 1:13: there is no field \"talk_secs\"; did you mean \"talk_seconds\"?\n  answered && talk_secs > 10\n              ^",
		`label.plan == "gold"`:        `did you mean "labels.plan"?`,
		`region == 5`:                 "at 1:11: expected text, found number",
		`turns`:                       "expected bool, found number",
		`status == "completed"`:       `is one of TRANSCRIBING, COMPLETED`,
		`agent.startswith("a")`:       `did you mean "startsWith"?`,
		`agent = "a"`:                 "at 1:7: Syntax error",
		`agent.matches("(")`:          "valid RE2",
		`labels[agent] == ""`:         "a key is quoted text",
		`agent in [region]`:           "only plain text or numbers",
		`numbers.a == null`:           "has(numbers.KEY)",
		strings.Repeat("(", 500):      "recursion",
		strings.Repeat("a", 100_000):  "exceeds limit",
		`{"a": 1}.a == 1 || [1][0]>0`: "not a value",
	} {
		if _, err := condition("where", source); !problem.Is(err, problem.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %.300v, want %q", source, err, want)
		}
	}
}

func TestThePlannerTakesTheCheapestExactSource(t *testing.T) {
	names := func(s ...string) []string { return s }
	for _, c := range []struct {
		req             *pb.QueryRequest
		source          pb.Source
		detailed, daily bool
	}{
		{&pb.QueryRequest{Metrics: names("calls", "p95_turn_latency_ms", "cost"), By: names("status"), Since: "7d"}, pb.Source_COUNTERS, false, true},
		{&pb.QueryRequest{Metrics: names("calls"), Where: `agent == "a"`, Grain: "day", TimeZone: "Asia/Kathmandu"}, pb.Source_COUNTERS, true, false},
		{&pb.QueryRequest{Metrics: names("calls"), Filter: map[string]string{"region": ""}, By: names("hour_of_day")}, pb.Source_COUNTERS, true, false},
		{&pb.QueryRequest{Metrics: names("calls"), Since: "2027-01-01T00:01:00Z"}, pb.Source_FACTS, false, true},
		{&pb.QueryRequest{Metrics: names("calls"), By: names("labels.plan")}, pb.Source_FACTS, false, true},
		{&pb.QueryRequest{Metrics: names("contacts", "contact_reach"), By: names("campaign")}, pb.Source_VIEW, true, true},
		{&pb.QueryRequest{Metrics: names("contacts"), By: names("region")}, pb.Source_FACTS, true, true},
		{&pb.QueryRequest{Metrics: names("contacts", "peak_concurrency")}, pb.Source_FACTS, false, true},
	} {
		p, err := Asker{Costs: true, Now: time.Now()}.Query(c.req)
		if err != nil || p.Source != c.source || p.Detailed != c.detailed || p.Daily != c.daily {
			t.Errorf("%v: got %+v, %v", c.req, p, err)
		}
	}
}

func TestCostsNeedTheirScopeOnEveryPath(t *testing.T) {
	dear, err := Define(&pb.Metric{Name: "dear", Aggregate: "ratio", Value: "cost > 1"})
	if err != nil {
		t.Fatal(err)
	}
	calls := []string{"calls"}
	for _, costs := range []bool{false, true} {
		a := Asker{Costs: costs, Custom: []*Metric{dear}}
		check := func(_ *Plan, err error) {
			t.Helper()
			if costs && err != nil || !costs && !problem.Is(err, problem.Denied) {
				t.Errorf("with costs %t: %v", costs, err)
			}
		}
		check(a.Query(&pb.QueryRequest{Metrics: []string{"cost_per_minute"}}))
		check(a.Query(&pb.QueryRequest{Metrics: []string{"dear"}}))
		check(a.Query(&pb.QueryRequest{Metrics: calls, By: []string{"currency"}}))
		check(a.Query(&pb.QueryRequest{Metrics: calls, Where: "(answered ? cost : 0) > 1"}))
		check(a.Query(&pb.QueryRequest{Metrics: calls, Filter: map[string]string{"currency": "USD"}}))
		check(a.Funnel(&pb.FunnelRequest{Where: `currency in ["USD"]`}))
		check(a.Compare(&pb.CompareRequest{Rate: "cost > 1", By: "agent"}))
		check(a.Compare(&pb.CompareRequest{Rate: "dear", By: "agent"}))
		if shown := Catalog(a.Custom, costs).String(); strings.Contains(shown, "cost") != costs {
			t.Errorf("with costs %t the catalog is %s", costs, shown)
		}
	}
}

func TestTimesAreReadInTheZone(t *testing.T) {
	now := time.Date(2027, 1, 8, 9, 29, 59, 0, time.UTC)
	for _, c := range [][3]string{
		{"7d", "UTC", "2027-01-01T09:15:00Z"},
		{"1h30m", "UTC", "2027-01-08T07:45:00Z"},
		{"2027-01-02", "Asia/Kathmandu", "2027-01-01T18:15:00Z"},
		{"2026-09-06", "America/Santiago", "2026-09-06T04:00:00Z"}, // a day without a midnight
		{"2027-01-02T09:00:01+05:30", "America/New_York", "2027-01-02T03:30:01Z"},
	} {
		zone, err := Zone(c[1])
		if err != nil {
			t.Fatal(err)
		}
		if got, err := ParseTime(c[0], zone, now); err != nil || got.UTC().Format(time.RFC3339) != c[2] {
			t.Errorf("%v: got %s, %v", c, got.UTC(), err)
		}
	}
}

// watch deals calls to two variants and looks after each. It returns whether there ever was a
// verdict, and whether a true rate ever left its interval.
func watch(r *rand.Rand, rates [2]float64, calls int) (verdict, escaped bool) {
	const alpha = 1 - defaultConfidence
	var arms [2]trials
	for range calls {
		i := r.IntN(2)
		if r.Float64() < rates[i] {
			arms[i].hits++
		} else {
			arms[i].misses++
		}
		verdict = verdict || differ(arms[0], arms[1], alpha)
		escaped = escaped || arms[i].logLikelihood(rates[i]) <= arms[i].logMixture()-3.69 // log(alpha / 2)
	}
	return verdict, escaped
}

func TestLookingAfterEveryCallSeldomGivesAFalseVerdict(t *testing.T) {
	const runs = 300
	r := rand.New(rand.NewPCG(5, 5))
	for _, rate := range []float64{0.03, 0.5} {
		var verdicts, escapes, found int
		for range runs {
			verdict, escaped := watch(r, [2]float64{rate, rate}, 2000)
			if verdict {
				verdicts++
			}
			if escaped {
				escapes++
			}
			if verdict, _ := watch(r, [2]float64{rate, rate + 0.2}, 1000); verdict {
				found++
			}
		}
		t.Logf("rate %v: %d false verdicts, %d escapes and %d true verdicts in %d runs", rate, verdicts, escapes, found, runs)
		if verdicts > runs/20 || escapes > runs/20 || found < runs*9/10 {
			t.Fail()
		}
	}
}

func TestAMisspelledRateIsShownTheNearestMetric(t *testing.T) {
	_, err := Asker{}.Compare(&pb.CompareRequest{Rate: "conect_rate", By: "region"})
	if err == nil || !strings.Contains(err.Error(), `did you mean "connect_rate"?`) {
		t.Errorf("got %v", err)
	}
}

func TestVerdicts(t *testing.T) {
	for want, hits := range map[pb.Verdict][]float64{
		pb.Verdict_TOO_EARLY: {200, 215, 190}, pb.Verdict_LEADER: {200, 400, 190}, pb.Verdict_SOME_BEHIND: {390, 400, 190},
	} {
		answer := new(pb.QueryResponse)
		for i, n := range hits {
			answer.Rows = append(answer.Rows, &pb.Row{
				By:     map[string]string{"agent": "abc"[i : i+1]},
				Values: map[string]*structpb.Value{"calls": structpb.NewNumberValue(1000), "successes": structpb.NewNumberValue(n)},
			})
		}
		res, err := ComparisonOf(&pb.CompareRequest{By: "agent"}, answer)
		if err != nil || res.Verdict != want || res.Variants[0].Value != "b" {
			t.Fatalf("%v: got %v, %v", hits, res, err)
		}
		if v := res.Variants[0]; v.GetRate()-v.GetLow() < 0.03 || v.GetHigh()-v.GetRate() > 0.08 {
			t.Errorf("interval: %v", v)
		}
	}
}

func TestTheDocsHoldEveryDefinition(t *testing.T) {
	docs, err := os.ReadFile("../../docs/metrics.md")
	if err != nil {
		t.Fatal(err)
	}
	catalog := Catalog(nil, true)
	var rows []string
	for _, m := range catalog.Metrics {
		rows = append(rows, "| `"+m.Name+"` | "+m.Definition+" |")
	}
	for _, f := range append(catalog.Dimensions, catalog.Fields...) {
		rows = append(rows, "| `"+f.Name+"` | "+f.Definition+" |")
	}
	for _, row := range rows {
		if !strings.Contains(string(docs), row) {
			t.Errorf("docs/metrics.md lacks the row: %s", row)
		}
	}
}
