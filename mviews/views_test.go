package mviews

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/metrics"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestAViewIsNeverStaleUnderANewDefinitionAndKnowsItsAge(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	facts := someCalls(6, func(i int, c *pb.Call) { c.Numbers = map[string]float64{"n": float64(i)} })
	ship(t, s, facts[:4]...)
	metric := func(aggregate string) *metrics.Metric {
		return define(t, &pb.Metric{Tenant: "acme", Name: "m", Aggregate: aggregate, Value: "numbers.n", Materialize: &pb.Materialize{Every: "7d", Window: "2d"}})
	}
	expect := func(m *metrics.Metric, since string, source pb.Source, value float64) *pb.QueryResponse {
		t.Helper()
		res := mustAsk(t, s, &pb.QueryRequest{Tenant: "acme", Metrics: []string{"m"}, Since: since}, m)
		if res.Source != source || res.Rows[0].Values["m"].GetNumberValue() != value {
			t.Fatalf("got %v, want %v from %s", res, value, source)
		}
		return res
	}
	sum, most := metric("sum"), metric("max")
	expect(sum, "", pb.Source_FACTS, 6)
	backlog := time.Now().Add(-time.Hour).Truncate(time.Second)
	if err := s.NoteShipped(t.Context(), backlog); err != nil {
		t.Fatal(err)
	}
	build(t, s, sum.View())
	ship(t, s, facts[4])
	if got := expect(sum, "", pb.Source_VIEW, 6).AsOf.AsTime(); !got.Equal(backlog) {
		t.Errorf("the view is as of %s, want the backlog's %s", got, backlog)
	}
	expect(most, "", pb.Source_FACTS, 4)
	if changes := changesFor(t, s, most.View()); len(changes) != 1 || changes[0].Action != "replace" {
		t.Fatalf("plan: %v", changes)
	}
	build(t, s, most.View())
	expect(most, "", pb.Source_VIEW, 4)

	facts[5].Call.StartedAt = timestamppb.New(time.Now().Add(-30 * metrics.Day))
	ship(t, s, facts[5])
	expect(most, "", pb.Source_FACTS, 5)
	expect(most, "1d", pb.Source_VIEW, 4)

	build(t, s)
	if got := scalar(t, s, "SELECT count() FROM system.view_refreshes WHERE database = currentDatabase()"); got != "0" {
		t.Errorf("%s views are left", got)
	}
}

func TestAFailingRefreshShowsAndLeavesTheOldReport(t *testing.T) {
	t.Parallel()
	s, contacts := newStore(t), metrics.Reports[0]
	ship(t, s, someCalls(1, func(int, *pb.Call) {})...)
	build(t, s, contacts)
	s.Limits.RefreshMemory = 4096
	if err := s.Apply(t.Context(), changesFor(t, s, contacts)[0]); !errors.Is(err, ErrRefresh) {
		t.Fatalf("got %v, want a failed refresh", err)
	}
	built, err := s.Views(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if status := built.Status(contacts); status.State != "failing" || !strings.Contains(status.Error, "memory") || !built.Plan([]*metrics.View{contacts})[0].Held {
		t.Errorf("status: %v", status)
	}
	if got := scalar(t, s, "SELECT sum(contacts) FROM report_contacts"); got != "1" {
		t.Errorf("the report has %s contacts", got)
	}
}
