package loadtest

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/metrics"
)

func TestQueriesAgreeWithTheBaseline(t *testing.T) {
	t.Parallel()
	trial := QueryTrial{Calls: 6000, Rounds: 1, Dir: t.TempDir(), Progress: func(string) {}}
	c, err := trial.Run(t.Context())
	if err != nil || c.Err() != nil {
		t.Fatal(err, c)
	}
	for _, q := range c.Questions {
		if q.Source != "COUNTERS" || q.Rows == 0 {
			t.Errorf("%s has %d rows from %s", q.Name, q.Rows, q.Source)
		}
	}
	for path, run := range c.Runs {
		if run.P95MS <= 0 || run.P95MS < run.P50MS || run.P95MS > run.WorstMS {
			t.Errorf("%s has the figures %+v", path, run)
		}
	}
	var svg bytes.Buffer
	if err := c.WriteChart(&svg); err != nil || !strings.Contains(svg.String(), "p95, ms") {
		t.Errorf("the chart: %v\n%s", err, &svg)
	}
	if h, err := trial.savedHistory(); err != nil || h.Calls != trial.Calls {
		t.Errorf("the folder holds %+v, %v", h, err)
	}
	trial.Calls++
	if _, err := trial.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "--calls 6000") {
		t.Errorf("another number of calls in the same folder gave %v", err)
	}
}

func TestQueriesNoticeADifferentAnswer(t *testing.T) {
	plan := &metrics.Plan{Metrics: []*metrics.Metric{{Name: "calls"}, {Name: "p95_turn_latency_ms"}}}
	ours := answerSet{"a": {1e6, 1000}}
	if got := disagreement(plan, ours, answerSet{"a": {1e6, 1010}}); got != "" {
		t.Error(got)
	}
	for _, theirs := range []answerSet{{"a": {1e6 + 1, 1000}}, {"a": {1e6, 1100}}, {"a": {1e6, math.NaN()}}, {"b": {1e6, 1000}}, {}} {
		if disagreement(plan, ours, theirs) == "" {
			t.Errorf("%v passed for %v", theirs, ours)
		}
	}
}
