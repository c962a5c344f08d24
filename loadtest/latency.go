package loadtest

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/loadtest/workload"
)

//go:embed sql/counted_calls.sql
var countedCallsSQL string

// A Load is a steady stream of reports.
type Load struct {
	ReportsPerSecond int
	// LiveCalls is the least number of live calls. Calls that wait in the queue make up any shortfall.
	LiveCalls int
	Duration  time.Duration
}

const (
	// latencyTick is how often each stream sends what has gathered.
	latencyTick = 5 * time.Millisecond
	// freshPoll is how often ClickHouse is asked for new calls, and so how much freshness can be overstated.
	freshPoll = 50 * time.Millisecond
	// sampleCalls is enough to tell how many reports a call sends.
	sampleCalls = 20_000
)

// bulk is how reports outside the window are sent.
var bulk = cut{lanes: 2, batch: 500}

// Latency sends a load in an open loop, and measures how long reports wait to be acknowledged and counted.
// It times a window in the middle of endless traffic: what the window's calls sent before it, and have
// left to send after it, goes in bulk and is not timed.
func (t *Trial) Latency(ctx context.Context, load Load) (*Comparison, error) {
	if load.Duration < time.Second || load.Duration > maxDuration {
		return nil, fmt.Errorf("the duration must be from 1s to %s", maxDuration)
	}
	if err := errors.Join(t.validate(load.LiveCalls), within("reports a second", load.ReportsPerSecond, maxRate)); err != nil {
		return nil, err
	}
	w, err := t.planWindow(load)
	if err != nil {
		return nil, err
	}
	due := everyTick(w.from, 1, latencyTick)
	if t.Unary {
		due = everyTick(w.from, 1, time.Microsecond)
	}
	var tapes [3]*tape
	for i, part := range []struct {
		sends iter.Seq[workload.Send]
		cut   cut
	}{{w.before(), bulk}, {w.during(), t.cut(due)}, {w.after(), bulk}} {
		if tapes[i], err = t.record(ctx, part.sends, part.cut); err != nil {
			return nil, err
		}
		defer tapes[i].close()
	}
	result := t.comparison("latency", len(w.sent.refs), tapes[1])
	result.LiveCalls = w.live
	result.Runs, err = t.eachSite(ctx, func(s *site) (*PathRun, error) { return s.latency(ctx, w, tapes, due) })
	return result, err
}

// A window is a stretch of steady traffic, with every call that is live at some time in it.
type window struct {
	from, until time.Time
	calls       []*workload.Call
	// queued holds the calls that only wait, from before the window until after it.
	queued []*workload.Call
	sent   *roster
	// live is how many calls have no outcome when the window ends, and text the bytes that they have spoken by then.
	live, text int
}

func (t *Trial) planWindow(load Load) (*window, error) {
	sample, err := workload.New(t.Traffic)
	if err != nil {
		return nil, err
	}
	reports := 0
	for n := range sampleCalls {
		reports += sample.Call(n).Len()
	}
	rate := float64(load.ReportsPerSecond) * sampleCalls / float64(reports)
	// After this long, all but a few in ten thousand of the calls that began at the start have ended.
	lead := 8*t.Traffic.MeanTalk + 2*time.Minute
	calls := int(rate * (lead + load.Duration).Seconds())
	if calls > maxCalls {
		return nil, fmt.Errorf("this load needs more than %d calls; lower its rate or its duration", maxCalls)
	}
	g, err := t.generator(calls+load.LiveCalls, rate)
	if err != nil {
		return nil, err
	}
	w := &window{from: g.Spec().Start.Add(lead), until: g.Spec().Start.Add(lead + load.Duration), sent: &roster{g: g}}
	for n := 0; n < calls || w.live < load.LiveCalls; n++ {
		c := g.Call(n)
		switch outcome := outcomeOf(c); {
		case n >= calls:
			w.queued, w.live = append(w.queued, c), w.live+1
		case c.SentAt(c.Len() - 1).Before(w.from):
			continue
		default:
			if w.calls = append(w.calls, c); !outcome.At().Before(w.until) {
				w.live, w.text = w.live+1, w.text+spoken(c, w.until)
			}
		}
		w.sent.add(c)
	}
	return w, nil
}

// outcomeOf returns the first sending of a call's outcome.
func outcomeOf(c *workload.Call) workload.Send {
	i := 0
	for !call.IsOutcome(c.Status(i)) {
		i++
	}
	return workload.Send{Call: c, Index: i}
}

// spoken returns the bytes of text in the turns that a call has sent by some time.
func spoken(c *workload.Call, by time.Time) (bytes int) {
	seen := map[uint32]bool{}
	for i := 0; i < c.Len() && c.SentAt(i).Before(by); i++ {
		for _, turn := range c.Report(i).Turns {
			if !seen[turn.GetIndex()] {
				seen[turn.GetIndex()], bytes = true, bytes+len(turn.Text)
			}
		}
	}
	return bytes
}

func (w *window) before() iter.Seq[workload.Send] {
	return w.callByCall(func(s workload.Send) bool { return s.At().Before(w.from) }, func(s workload.Send) bool { return s.Index == 0 })
}

func (w *window) after() iter.Seq[workload.Send] {
	return w.callByCall(func(s workload.Send) bool { return !s.At().Before(w.until) }, func(s workload.Send) bool { return s.Index > 0 })
}

func (w *window) callByCall(ofCalls, ofQueued func(workload.Send) bool) iter.Seq[workload.Send] {
	return func(yield func(workload.Send) bool) {
		for n, c := range slices.Concat(w.calls, w.queued) {
			keep := ofCalls
			if n >= len(w.calls) {
				keep = ofQueued
			}
			for i := range c.Len() {
				if s := (workload.Send{Call: c, Index: i}); keep(s) && !yield(s) {
					return
				}
			}
		}
	}
}

func (w *window) during() iter.Seq[workload.Send] {
	return func(yield func(workload.Send) bool) {
		for s := range workload.Merge(slices.Values(w.calls)) {
			if !s.At().Before(w.until) || !s.At().Before(w.from) && !yield(s) {
				return
			}
		}
	}
}

func (s *site) latency(ctx context.Context, w *window, tapes [3]*tape, due func(workload.Send) time.Duration) (*PathRun, error) {
	if err := s.sendBulk(ctx, "warming up", tapes[0], new(roster)); err != nil {
		return nil, err
	}
	var fresh []time.Duration
	p := &player{tape: tapes[1], pace: onTime, unary: s.Unary}
	run, err := s.measure(ctx, p, false, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return s.play(ctx, string(s.path), p) })
		if s.counters != nil {
			group.Go(func() (err error) {
				fresh, err = s.watchCounted(ctx, w, p.began, due)
				return err
			})
		}
		return group.Wait()
	})
	if err != nil {
		return nil, err
	}
	if s.counters != nil {
		run.FreshP50MS, run.FreshP99MS = spreadMS(fresh)
		used, err := redisMemory(ctx, s.stores.RedisURL)
		if err != nil {
			return nil, err
		}
		run.RedisBytesPerLiveCall, run.TextBytesPerLiveCall = used/int64(w.live), int64(w.text/w.live)
	}
	if err := s.sendBulk(ctx, "finishing the calls of", tapes[2], w.sent); err != nil {
		return nil, err
	}
	return run, s.check(ctx, w.sent, run)
}

// sendBulk loads a tape by the quickest way into the site's database, and waits for some calls to be counted.
func (s *site) sendBulk(ctx context.Context, stage string, reports *tape, await *roster) error {
	path := Batched
	if s.path == Callfold {
		path = Callfold
	}
	return s.serve(path, false, func(conn grpc.ClientConnInterface, _ int) error {
		if err := s.play(ctx, stage+" "+string(s.path), &player{tape: reports, conn: conn, pace: flatOut}); err != nil {
			return err
		}
		return s.awaitCounted(ctx, conn, await)
	})
}

// watchCounted returns, for each call whose outcome is sent in the window, the time from then until ClickHouse shows it.
func (s *site) watchCounted(ctx context.Context, w *window, began time.Time, due func(workload.Send) time.Duration) (waits []time.Duration, _ error) {
	var outcomes []workload.Send
	for _, c := range w.calls {
		if o := outcomeOf(c); !o.At().Before(w.from) && o.At().Before(w.until) {
			outcomes = append(outcomes, o)
		}
	}
	slices.SortFunc(outcomes, func(a, b workload.Send) int { return a.At().Compare(b.At()) })
	pending := map[string]time.Duration{}
	for tick := time.Tick(freshPoll); len(outcomes)+len(pending) > 0; {
		select {
		case <-tick:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		for ; len(outcomes) > 0 && due(outcomes[0]) <= time.Since(began); outcomes = outcomes[1:] {
			pending[outcomes[0].Call.ID] = due(outcomes[0])
		}
		if len(pending) == 0 {
			continue
		}
		var counted []string
		if err := s.counters.QueryRow(ctx, countedCallsSQL, joinOldest(pending)).Scan(&counted); err != nil {
			return nil, fmt.Errorf("looking for counted calls: %w", err)
		}
		for _, id := range counted {
			waits = append(waits, time.Since(began)-pending[id])
			delete(pending, id)
		}
	}
	return waits, nil
}

// idsAPoll keeps a poll within ClickHouse's limit on the size of a query.
const idsAPoll = 5000

func joinOldest(pending map[string]time.Duration) string {
	ids := slices.SortedFunc(maps.Keys(pending), func(a, b string) int { return cmp.Compare(pending[a], pending[b]) })
	return strings.Join(ids[:min(len(ids), idsAPoll)], " ")
}

// redisMemory returns all the memory that Redis has allocated.
func redisMemory(ctx context.Context, url string) (int64, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return 0, err
	}
	conn := redis.NewClient(options)
	defer conn.Close()
	info := conn.InfoMap(ctx, "memory")
	if info.Err() != nil {
		return 0, info.Err()
	}
	return strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
}
