package workload_test

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/loadtest/workload"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var start = time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)

func generator(t testing.TB, kind workload.Kind, demo bool) *workload.Generator {
	t.Helper()
	spec := workload.Default(kind, start)
	spec.Demo = demo
	g, err := workload.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func near(t *testing.T, name string, got, want, within float64) {
	t.Helper()
	if math.Abs(got-want) > within {
		t.Errorf("%s is %.3f, want %.3f ± %.3f", name, got, want, within)
	}
}

func TestReportsFoldToTheWantedCall(t *testing.T) {
	for _, g := range []*workload.Generator{
		generator(t, workload.Lifecycle, false), generator(t, workload.Conversation, false),
		generator(t, workload.Carrier, false), generator(t, workload.Carrier, true),
	} {
		for n := range 300 {
			c := g.Call(n)
			var reports []call.Report
			for _, m := range c.Reports() {
				r, rejection := call.Accept(m.Tenant, m, start)
				if rejection != nil {
					t.Fatalf("call %d: %v", n, rejection)
				}
				if r.Config != nil && !g.Spec().Demo {
					near(t, "the size of a config", float64(r.Config.Size), 4096, 100)
				}
				reports = append(reports, r)
			}
			record, _ := call.Fold(reports[0].Key, nil, call.LogOf(reports...))
			got, want := record.Call(), c.Want()
			if got.Revision, got.AgentConfigHash, want.AgentConfig = nil, "", nil; !proto.Equal(got, want) {
				t.Fatalf("%s call %d (-want +got):\n%s", g.Spec().Kind, n, cmp.Diff(want, got, protocmp.Transform()))
			}
		}
	}
}

func TestTrafficHasTheDocumentedShape(t *testing.T) {
	const calls = 10_000
	for kind, perCall := range map[workload.Kind]float64{workload.Lifecycle: 5.5, workload.Conversation: 12.1, workload.Carrier: 15.7} {
		g := generator(t, kind, false)
		var reports, ended, answered, largest float64
		var last time.Time
		for s := range g.Stream(calls) {
			if s.At().Before(last) {
				t.Fatalf("%s: a report of %s is out of order", kind, s.Call.ID)
			}
			if last, reports = s.At(), reports+1; !s.Last() {
				continue
			}
			if n, ok := workload.Number(s.Call.ID); !ok || n != s.Call.Number {
				t.Fatalf("the id %s does not give the number %d", s.Call.ID, s.Call.Number)
			}
			if ended++; s.Call.Answered() {
				answered++
			}
			if s.Call.Tenant == g.Tenant(0) {
				largest++
			}
		}
		near(t, "calls", ended, calls, 0)
		near(t, string(kind)+": reports a call", reports/calls, perCall, 0.4)
		near(t, "the answer rate", answered/calls, 0.45, 0.02)
		near(t, "the largest tenant's share", largest/calls, 0.40, 0.02)
	}
}

func TestDemoHoldsSomethingToFind(t *testing.T) {
	g := generator(t, workload.Conversation, true)
	all, hits := map[string]float64{}, map[string]float64{}
	for n := range 3000 {
		c := g.Call(n).Want()
		if all[c.Region]++; c.GetAnswered() {
			hits[c.Region]++
		}
		if c.AnsweredBy == pb.AnsweredBy_HUMAN {
			if all[c.AgentVersion]++; c.Disposition == "interested" {
				hits[c.AgentVersion]++
			}
		}
	}
	near(t, "the connect rate of IN-WB", hits["IN-WB"]/all["IN-WB"], 0.22, 0.06)
	near(t, "the connect rate of IN-MH", hits["IN-MH"]/all["IN-MH"], 0.5, 0.06)
	near(t, "the lead of v2", hits["v2"]/all["v2"]-hits["v1"]/all["v1"], 0.13, 0.06)
}

func BenchmarkCall(b *testing.B) {
	g := generator(b, workload.Conversation, false)
	for n := 0; b.Loop(); n++ {
		g.Call(n).Reports()
	}
}
