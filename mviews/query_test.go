package mviews

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func define(t testing.TB, spec *pb.Metric) *metrics.Metric {
	t.Helper()
	m, err := metrics.Define(spec)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func ask(t testing.TB, s *Store, req *pb.QueryRequest, custom ...*metrics.Metric) (*pb.QueryResponse, error) {
	t.Helper()
	now := time.Now()
	plan, err := metrics.Asker{Tenant: req.Tenant, Costs: true, Custom: custom, Now: now}.Query(req)
	if err != nil {
		t.Fatal(err)
	}
	return s.Query(t.Context(), plan, now, now)
}

func mustAsk(t testing.TB, s *Store, req *pb.QueryRequest, custom ...*metrics.Metric) *pb.QueryResponse {
	t.Helper()
	res, err := ask(t, s, req, custom...)
	if err != nil {
		t.Fatalf("%v: %v", req, err)
	}
	return res
}

func changesFor(t testing.TB, s *Store, views ...*metrics.View) []Change {
	t.Helper()
	built, err := s.Views(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return built.Plan(views)
}

func build(t testing.TB, s *Store, views ...*metrics.View) {
	t.Helper()
	for _, c := range changesFor(t, s, views...) {
		if err := s.Apply(t.Context(), c); err != nil {
			t.Fatal(err)
		}
	}
}

// history ships calls that start around a time, and revisions that change them, move them in time or void them.
func history(t *testing.T, s *Store, r *rand.Rand, around time.Time) (current []call.Fact) {
	random := func(tenant, id string) call.Fact {
		spread := pick(r, 2*time.Hour, 6*metrics.Day)
		started := around.Add(time.Duration(r.Int64N(int64(spread))) - spread/2)
		return randomFact(r, tenant, id, started.Truncate(pick(r, time.Millisecond, time.Millisecond, metrics.Bucket)))
	}
	for i := range 600 {
		current = append(current, random(pick(r, "acme", "acme", "other"), fmt.Sprint(i)))
	}
	ship(t, s, current...)
	for range 3 {
		var facts, kept []call.Fact
		for _, old := range current {
			if r.IntN(8) > 0 {
				kept = append(kept, old)
				continue
			}
			if facts = append(facts, retracted(old)); r.IntN(5) == 0 {
				continue
			}
			next := pick(r, random(old.Call.Tenant, old.Call.CallId), randomFact(r, old.Call.Tenant, old.Call.CallId, old.Call.StartedAt.AsTime()))
			next.Call.Attempt, next.Call.Revision = old.Call.Attempt, new(old.Call.GetRevision()+1)
			facts, kept = append(facts, next), append(kept, next)
		}
		ship(t, s, facts...)
		current = kept
	}
	return current
}

type filter struct {
	cel  string
	test func(*pb.Call) bool
}

var (
	noFilter     = filter{"", func(*pb.Call) bool { return true }}
	twoCampaigns = filter{`campaign in ["campaign-1", "campaign-2"]`, func(c *pb.Call) bool { return c.Campaign == "campaign-1" || c.Campaign == "campaign-2" }}
	filters      = []filter{
		noFilter, twoCampaigns,
		{`answered && region != "IN-MH"`, func(c *pb.Call) bool { return c.GetAnswered() && c.Region != "IN-MH" }},
		{`!(talk_seconds < 60)`, func(c *pb.Call) bool { return c.TalkSeconds == nil || *c.TalkSeconds >= 60 }},
		{`numbers.amount * 2 != 7 || labels.absent != "" || attempt == 2`, func(c *pb.Call) bool {
			amount, ok := c.Numbers["amount"]
			return ok && amount != 3.5 || c.Attempt == 2
		}},
		{`labels.plan.startsWith("g") && !has(numbers.amount)`, func(c *pb.Call) bool { return c.Labels["plan"] == "gold" && c.Numbers == nil }},
	}
)

func TestEverySourceAgreesWithPlainGo(t *testing.T) {
	t.Parallel()
	// New York's clocks went back at 06:00 UTC on 2 November 2025. Reports hold only the last 90 days.
	for name, around := range map[string]time.Time{"daylight saving": time.Date(2025, 11, 2, 6, 0, 0, 0, time.UTC), "recent": time.Now().Add(-10 * metrics.Day)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkSources(t, around.Truncate(time.Hour), name == "recent")
		})
	}
}

func checkSources(t *testing.T, around time.Time, recent bool) {
	s, r := newStore(t), rand.New(rand.NewPCG(7, 7))
	// Unmerged parts are the hard case: every replaced revision is still there.
	if err := s.conn.Exec(t.Context(), "SYSTEM STOP MERGES facts"); err != nil {
		t.Fatal(err)
	}
	current := history(t, s, r, around)
	specs := []*pb.Metric{
		{Name: "interested_rate", Aggregate: "ratio", Where: "answered && talk_seconds >= 10", Value: `disposition == "interested"`},
		{Name: "callbacks", Aggregate: "count", Where: `disposition == "callback"`},
		{Name: "plans", Aggregate: "unique", Value: "labels.plan"},
		{Name: "spent", Aggregate: "sum", Value: "cost"},
	}
	for _, aggregate := range []string{"sum", "avg", "min", "max", "p90"} {
		specs = append(specs, &pb.Metric{Name: aggregate + "_amount", Aggregate: aggregate, Where: `labels.plan in ["gold", "silver"]`, Value: "numbers.amount"})
	}
	var custom []*metrics.Metric
	for _, spec := range specs {
		spec.Materialize = &pb.Materialize{Every: "1d", Window: "3660d", By: []string{"campaign", "labels.plan"}}
		custom = append(custom, define(t, spec))
	}
	var sums, all, dimensions []string
	catalog := metrics.Catalog(custom, true)
	for _, m := range catalog.Metrics {
		if all = append(all, m.Name); m.Source == pb.Source_COUNTERS {
			sums = append(sums, m.Name)
		}
	}
	for _, d := range catalog.Dimensions {
		dimensions = append(dimensions, strings.Replace(d.Name, "KEY", "plan", 1))
	}
	views, viewed := metrics.Reports, [][]string{{"contacts", "contact_reach"}, {"peak_concurrency"}}
	if !recent {
		views, viewed = nil, nil
		for _, m := range custom {
			views, viewed = append(views, m.View()), append(viewed, []string{m.Name})
		}
	}
	build(t, s, views...)

	check := func(i int, names []string, by []string, where filter, sources ...pb.Source) {
		t.Helper()
		req := &pb.QueryRequest{
			Tenant: pick(r, "acme", "acme", ""), Metrics: names, By: by, Where: where.cel,
			Grain: []string{"hour", "day", "", "week", "month"}[i%5], TimeZone: []string{"America/New_York", "Asia/Kathmandu", "UTC"}[i%3],
		}
		since, until := time.Time{}, around.Add(100*metrics.Day)
		if r.IntN(3) > 0 {
			since, until = around.Add(-time.Duration(r.IntN(300))*metrics.Bucket), around.Add(time.Duration(r.IntN(300))*metrics.Bucket)
			req.Since, req.Until = since.Format(time.RFC3339), until.Format(time.RFC3339)
		}
		zone, err := metrics.Zone(req.TimeZone)
		if err != nil {
			t.Fatal(err)
		}
		groups := map[string][]call.Fact{}
		if len(by) == 0 && req.Grain == "" {
			groups["0"] = nil
		}
		for _, f := range current {
			if at := f.Call.StartedAt.AsTime(); !at.Before(since) && at.Before(until) && where.test(f.Call) && (req.Tenant == "" || req.Tenant == f.Call.Tenant) {
				key := fmt.Sprint(periodOf(at, req.Grain, zone))
				for _, name := range by {
					key += "|" + dimensionOf(f, name, zone)
				}
				groups[key] = append(groups[key], f)
			}
		}
		for _, req.Source = range sources {
			compareRows(t, req, mustAsk(t, s, req, custom...), groups)
		}
	}
	for i := range 9 {
		check(i, viewed[i%len(viewed)], pick(r, nil, []string{"campaign"}, []string{"hour_of_day", "tenant"}), pick(r, noFilter, twoCampaigns), pb.Source_VIEW, pb.Source_FACTS)
	}
	if recent {
		return
	}
	check(2, []string{"interested_rate"}, []string{"labels.plan", "campaign"}, noFilter, pb.Source_VIEW)
	check(2, []string{"sum_amount"}, []string{"labels.plan"}, noFilter, pb.Source_VIEW)
	for i := range 15 {
		by := pick(r, nil, []string{"status"}, []string{"agent", "language"}, []string{"day_of_week"})
		check(i, sums, by, pick(r, filters[:3]...), pb.Source_COUNTERS)
	}
	for i, by := range slices.Collect(slices.Chunk(dimensions, 3)) {
		check(i, sums, by, filters[i%len(filters)], pb.Source_FACTS)
		check(i+2, all, by[:1], filters[i%len(filters)], pb.Source_FACTS)
	}
}

func compareRows(t *testing.T, req *pb.QueryRequest, res *pb.QueryResponse, groups map[string][]call.Fact) {
	t.Helper()
	if len(res.Rows) != len(groups) || res.Source != req.Source {
		t.Fatalf("%v: %d rows from %s, want %d", req, len(res.Rows), res.Source, len(groups))
	}
	for _, row := range res.Rows {
		key := fmt.Sprint(row.Time.GetSeconds())
		for _, name := range req.By {
			key += "|" + row.By[name]
		}
		facts, ok := groups[key]
		if !ok {
			t.Fatalf("%v: no calls make the row %s", req, key)
		}
		expected := reference(facts)
		for _, name := range req.Metrics {
			want, ok := expected[name]
			got := row.Values[name].AsInterface()
			if amount, money := got.(string); money {
				got, _ = strconv.ParseFloat(amount, 64)
			}
			tolerance := 6e-10 + 1e-12*math.Abs(want)
			if name[0] == 'p' && name[2] <= '9' {
				tolerance = 0.01 * math.Abs(want)
			}
			if n, isNumber := got.(float64); !ok || isNumber == math.IsNaN(want) || math.Abs(n-want) > tolerance {
				t.Fatalf("%v: %s of %s is %v, want %v", req, name, key, got, want)
			}
		}
	}
}

// someCalls returns n calls of the tenant acme, a minute apart and ending now, after a change to each.
func someCalls(n int, change func(i int, c *pb.Call)) (facts []call.Fact) {
	r := rand.New(rand.NewPCG(3, 3))
	for i := range n {
		f := randomFact(r, "acme", fmt.Sprint(i), time.Now().Add(-time.Duration(i)*time.Minute).Truncate(time.Second))
		change(i, f.Call)
		facts = append(facts, f)
	}
	return facts
}

func TestCurrenciesAreNeverAdded(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	facts := someCalls(3, func(i int, c *pb.Call) {
		c.Cost, c.Currency = "99999999999.000000001", []string{"USD", "USD", "INR"}[i]
	})
	ship(t, s, facts...)
	doubled := define(t, &pb.Metric{Name: "doubled", Aggregate: "sum", Value: "cost * 2"})
	for _, req := range []*pb.QueryRequest{
		{Metrics: []string{"cost"}}, {Metrics: []string{"cost_per_minute"}, Source: pb.Source_FACTS}, {Metrics: []string{"doubled"}, By: []string{"tenant"}},
	} {
		if _, err := ask(t, s, req, doubled); !problem.Is(err, problem.Invalid) || !strings.Contains(err.Error(), "filter by currency") {
			t.Errorf("%v: got %v, want to be told about currencies", req, err)
		}
	}
	want := structpb.NewStringValue("199999999998.000000002")
	res := mustAsk(t, s, &pb.QueryRequest{Metrics: []string{"cost"}, By: []string{"currency"}, OrderBy: []string{"-cost"}, Limit: 1})
	if !proto.Equal(res.Rows[0].Values["cost"], want) || len(res.Rows) != 1 || !res.More {
		t.Errorf("the dearest currency: %v", res)
	}
	ship(t, s, retracted(facts[2]))
	if res := mustAsk(t, s, &pb.QueryRequest{Metrics: []string{"cost"}}); !proto.Equal(res.Rows[0].Values["cost"], want) {
		t.Errorf("once the other currency is voided: %v", res)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	const awkward = `it's \' \\ "x" ? $1 $0 @a {b:String} {{.}} ` + "`;\n" + `') OR 1=1 -- नमस्ते`
	ship(t, s, someCalls(4, func(i int, c *pb.Call) {
		c.Tenant, c.Campaign, c.Labels = awkward, awkward[:len(awkward)*(i%2)], map[string]string{awkward: awkward[:len(awkward)*(i%2)]}
	})...)
	quoted, label := strconv.Quote(awkward), "labels."+awkward
	m := define(t, &pb.Metric{
		Tenant: awkward, Name: "select", Aggregate: "count", Where: "labels[" + quoted + "] == " + quoted, Materialize: &pb.Materialize{By: []string{label, "campaign"}},
	})
	build(t, s, m.View())
	for _, source := range []pb.Source{pb.Source_VIEW, pb.Source_FACTS} {
		res := mustAsk(t, s, &pb.QueryRequest{
			Tenant: awkward, Metrics: []string{"select"}, By: []string{label}, Where: "campaign.contains(" + quoted + ")",
			Filter: map[string]string{"campaign": awkward}, Source: source,
		}, m)
		if len(res.Rows) != 1 || res.Rows[0].By[label] != awkward || res.Rows[0].Values["select"].GetNumberValue() != 2 {
			t.Errorf("%s: %v", source, res)
		}
	}
	if changes := changesFor(t, s, m.View()); len(changes) > 0 {
		t.Errorf("the view is not known again: %v", changes)
	}
}

func TestExpressionsMeanWhatCELSays(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	ship(t, s, someCalls(1, func(_ int, c *pb.Call) {
		c.Labels, c.Numbers, c.TalkSeconds = map[string]string{"n": "12.5", "s": "né\nx"}, map[string]float64{"zero": 0, "big": 1e308}, nil
	})...)
	cases := map[string]float64{
		`talk_seconds != 1`: 0, `!(talk_seconds in [1, 2.5])`: 1, `numbers.zero in [0, -1]`: 1, `numbers.absent == 0`: 0, `"zero" in numbers`: 1,
		`1 / numbers.zero > 0`: 0, `numbers.big * 10 > 0`: 0, `7 % 4 == 3 && 7 / 2 == 3.5 && -attempt < 0`: 1, `double(labels.n) > 12`: 1,
		`double(labels.s) < 1`: 0, `size(labels.s) == 4`: 1, `labels.s.matches("^n.")`: 1, `labels.s.matches("é.x")`: 0, `has(labels.absent)`: 0,
		`(has(labels.n) ? "a" : agent).endsWith("a")`: 1, `started_at > timestamp("2020-01-01T00:00:00+05:30")`: 1, `agent in []`: 0,
		`labels.absent == "" && answered in [true, false] && (answered == true || !answered)`: 1,
	}
	req := new(pb.QueryRequest)
	var custom []*metrics.Metric
	for where := range cases {
		m := define(t, &pb.Metric{Name: fmt.Sprint("m", len(custom)), Description: where, Aggregate: "count", Where: where})
		custom, req.Metrics = append(custom, m), append(req.Metrics, m.Name)
	}
	values := mustAsk(t, s, req, custom...).Rows[0].Values
	for _, m := range custom {
		if got := values[m.Name].GetNumberValue(); got != cases[m.Definition] {
			t.Errorf("%s picks %v calls, want %v", m.Definition, got, cases[m.Definition])
		}
	}
}

func TestAQueryPastALimitIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	err := s.conn.Exec(t.Context(), "INSERT INTO facts (tenant, started_at, call_id, sign, labels) SELECT 'acme', now(), toString(number), 1, map('n', toString(number)) FROM numbers(?)", metrics.MaxRows+1)
	if err != nil {
		t.Fatal(err)
	}
	req := &pb.QueryRequest{Metrics: []string{"calls"}, By: []string{"labels.n"}}
	for reason, limits := range map[string]Limits{
		"more than 100000 rows": s.Limits, "more memory": {QueryMemory: 1 << 20, QueryTime: time.Minute},
	} {
		s.Limits = limits
		if _, err := ask(t, s, req); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}
