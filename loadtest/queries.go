package loadtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Final is the baseline of a QueryTrial: FINAL over a ReplacingMergeTree of row versions.
const Final Path = "final"

const (
	queriesAtOnce                = 8
	minHistory, maxHistory       = 1000, 1_000_000_000
	maxRounds, customMetricTries = 1000, 5
)

// A QueryTrial times the dashboard's queries on a ClickHouse of its own.
type QueryTrial struct {
	Calls int
	// Rounds is how often each question is timed.
	Rounds int
	// Dir is empty, or holds the calls of an earlier trial.
	Dir      string
	Progress func(stage string)
}

// A timing is what one query took. Memory is its peak by ClickHouse's own count.
type timing struct {
	question int
	ms       float64
	memory   int64
}

// Run fills the folder if need be, checks that both paths give the same answers, and times them.
func (t *QueryTrial) Run(ctx context.Context) (_ *QueryComparison, err error) {
	if t.Calls < minHistory || t.Calls > maxHistory || t.Rounds < 1 || t.Rounds > maxRounds {
		return nil, fmt.Errorf("--calls must be from %d to %d, and --rounds from 1 to %d", minHistory, maxHistory, maxRounds)
	}
	h, err := t.savedHistory()
	if err != nil {
		return nil, err
	}
	engine, err := devstack.StartClickHouse(ctx, devstack.ClickHouseOptions{Dir: filepath.Join(t.Dir, "clickhouse")})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, engine.Stop()) }()
	// By default ClickHouse counts a thread's memory in steps of 4 MiB, which would show most of callfold's as none.
	a, address := new(asker), engine.URL()+"?max_untracked_memory=65536"
	if a.store, err = mviews.Open(address); err != nil {
		return nil, err
	}
	defer a.store.Close()
	options, err := clickhouse.ParseDSN(address)
	if err != nil {
		return nil, err
	}
	options.MaxOpenConns, options.MaxIdleConns, options.ReadTimeout = queriesAtOnce, queriesAtOnce, time.Hour
	if a.conn, err = clickhouse.Open(options); err != nil {
		return nil, err
	}
	defer a.conn.Close()
	if err := a.store.Migrate(ctx); err != nil {
		return nil, err
	}
	if h.Calls == 0 {
		if h, err = t.fill(ctx, a.conn); err != nil {
			return nil, err
		}
	}
	a.now = h.End
	t.Progress("building a view, and waiting for merges")
	if err := cmp.Or(a.buildView(ctx), awaitCalm(ctx, a.conn)); err != nil {
		return nil, err
	}
	return t.measure(ctx, a)
}

func (a *asker) buildView(ctx context.Context) (err error) {
	if a.custom, err = metrics.Define(customMetric); err != nil {
		return err
	}
	views, err := a.store.Views(ctx)
	if err != nil {
		return err
	}
	for _, change := range views.Plan([]*metrics.View{a.custom.View()}) {
		err = errors.Join(err, a.store.Apply(ctx, change))
	}
	return err
}

func (t *QueryTrial) measure(ctx context.Context, a *asker) (*QueryComparison, error) {
	c := &QueryComparison{Test: "queries", Calls: t.Calls, AtOnce: queriesAtOnce, Cores: runtime.NumCPU(), Runs: map[Path]*QueryRun{}}
	questions := dashboardQuestions()
	// This pass also warms the caches of both paths.
	t.Progress("comparing answers")
	for _, q := range questions {
		times, err := a.compare(ctx, c, q, 1)
		if err != nil {
			return nil, err
		}
		c.Questions = append(c.Questions, times)
	}
	for _, tenant := range []string{largestTenant, smallTenant} {
		for _, source := range []pb.Source{pb.Source_FACTS, pb.Source_VIEW} {
			times, err := a.compare(ctx, c, customQuestion(tenant, source), customMetricTries)
			if err != nil {
				return nil, err
			}
			c.Custom = append(c.Custom, times)
		}
	}
	timings := make([]timing, t.Rounds*len(questions))
	for i, n := range rand.New(rand.NewPCG(1, 1)).Perm(len(timings)) {
		timings[i].question = n % len(questions)
	}
	for _, path := range []Path{Callfold, Final} {
		t.Progress("timing " + string(path))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(queriesAtOnce)
		began := time.Now()
		for i := range timings {
			group.Go(func() error {
				_, err := a.timed(ctx, path, questions[timings[i].question], &timings[i])
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		c.Runs[path] = queryRunOf(timings, questions, time.Since(began))
	}
	return c, nil
}

// timed asks one question, planning included.
func (a *asker) timed(ctx context.Context, path Path, q question, into *timing) (answers answerSet, err error) {
	var peak atomic.Int64
	ctx = clickhouse.Context(ctx, clickhouse.WithProfileEvents(func(events []clickhouse.ProfileEvent) {
		for _, e := range events {
			if e.Name == "MemoryTrackerPeakUsage" {
				peak.Store(max(peak.Load(), e.Value))
			}
		}
	}))
	began := time.Now()
	plan, err := a.plan(q)
	if err == nil && path == Callfold {
		answers, err = a.askCallfold(ctx, plan)
	} else if err == nil {
		answers, err = a.askFinal(ctx, q, plan)
	}
	if err != nil {
		return nil, fmt.Errorf("ask %s for %s: %w", path, q.name, err)
	}
	into.ms, into.memory = float64(time.Since(began).Microseconds())/1000, peak.Load()
	return answers, nil
}

// compare asks both paths with nothing else running, notes a difference, and returns the median of callfold's tries.
func (a *asker) compare(ctx context.Context, c *QueryComparison, q question, tries int) (QuestionTimes, error) {
	plan, err := a.plan(q)
	if err != nil {
		return QuestionTimes{}, err
	}
	var final timing
	theirs, err := a.timed(ctx, Final, q, &final)
	if err != nil {
		return QuestionTimes{}, err
	}
	timings := make([]timing, tries)
	var ours answerSet
	for i := range timings {
		if ours, err = a.timed(ctx, Callfold, q, &timings[i]); err != nil {
			return QuestionTimes{}, err
		}
	}
	if difference := disagreement(plan, ours, theirs); difference != "" {
		c.WrongAnswers, c.FirstFault = c.WrongAnswers+1, cmp.Or(c.FirstFault, q.name+": "+difference)
	}
	slices.SortFunc(timings, byTime)
	median := timings[tries/2]
	return QuestionTimes{q.name, plan.Source.String(), len(ours), median.ms, median.memory, final.ms, final.memory}, nil
}

func byTime(a, b timing) int { return cmp.Compare(a.ms, b.ms) }

func queryRunOf(timings []timing, questions []question, took time.Duration) *QueryRun {
	sorted := slices.SortedFunc(slices.Values(timings), byTime)
	percentile := func(p int) timing { return sorted[(len(sorted)*p+99)/100-1] }
	run := &QueryRun{
		P50MS: percentile(50).ms, P95MS: percentile(95).ms, WorstMS: percentile(100).ms, Worst: questions[percentile(100).question].name,
		QueriesPerSecond: float64(len(timings)) / took.Seconds(),
	}
	for _, t := range timings {
		run.PeakMemoryBytes = max(run.PeakMemoryBytes, t.memory)
	}
	return run
}
