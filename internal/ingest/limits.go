package ingest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/statecache"
)

// Limits bounds what one tenant may use. A limit of 0 is none.
type Limits struct {
	// Rate is reports a second, in each process. A large report counts once for every rateBytes.
	Rate int
	// LiveCalls is calls that have no outcome yet, over all processes.
	LiveCalls int
}

const (
	rateBytes = 4 << 10
	// burst is how far a tenant may run ahead of its rate.
	burst = time.Second
	// surveyEvery is how old the count of live calls may be, and so how long a tenant can run past its limit.
	surveyEvery = 500 * time.Millisecond
)

// A Limiter is a Sink that holds back the reports of tenants that are past their limits, and new calls
// while Redis is nearly full.
type Limiter struct {
	sink   Sink
	cache  *statecache.Cache
	limits Limits
	now    func() time.Time
	// pressure is nil while there is room for every tenant's new calls.
	pressure atomic.Pointer[pressure]

	mu sync.Mutex
	// paidUntil is when each tenant's rate will have covered what it has sent.
	paidUntil map[string]time.Time
}

type pressure struct {
	crowded bool
	atLimit map[string]bool
}

// NewLimiter returns a Limiter. It limits live calls only while Run is running.
func NewLimiter(sink Sink, cache *statecache.Cache, limits Limits, now func() time.Time) *Limiter {
	return &Limiter{sink: sink, cache: cache, limits: limits, now: now, paidUntil: map[string]time.Time{}}
}

// A HeldBack error names the reports that a Limiter did not pass on. The others are durable.
type HeldBack struct {
	// Why has the reason of each tenant that was held back.
	Why map[string]*problem.Error
	// Reports is true at the place of each report that was.
	Reports []bool
}

func (h *HeldBack) Error() string { return h.Unwrap().Error() }

// Unwrap returns the reason with the longest wait, for a sender that tries the whole batch again.
func (h *HeldBack) Unwrap() error {
	return slices.MaxFunc(slices.Collect(maps.Values(h.Why)), func(a, b *problem.Error) int {
		return cmp.Or(cmp.Compare(a.RetryAfter, b.RetryAfter), cmp.Compare(a.Message, b.Message))
	})
}

// Append passes on every report that may come in. If any may not, it then returns a *HeldBack.
func (l *Limiter) Append(ctx context.Context, reports []call.Report) error {
	held := &HeldBack{Why: map[string]*problem.Error{}, Reports: make([]bool, len(reports))}
	if p := l.pressure.Load(); p != nil {
		if err := l.holdNewCalls(ctx, reports, p, held); err != nil {
			return err
		}
	}
	// This comes second, so that new calls that are sent again and again do not use up the rate of live ones.
	if l.holdPastRate(reports, held); len(held.Why) == 0 {
		return l.sink.Append(ctx, reports)
	}
	var admitted []call.Report
	for i := range reports {
		if !held.Reports[i] {
			admitted = append(admitted, reports[i])
		}
	}
	if len(admitted) > 0 {
		if err := l.sink.Append(ctx, admitted); err != nil {
			return err
		}
	}
	return held
}

// holdPastRate lets a tenant's whole share of a batch in or none of it, so that a batch of any size can pass.
func (l *Limiter) holdPastRate(reports []call.Report, held *HeldBack) {
	if l.limits.Rate == 0 {
		return
	}
	costs := make(map[string]int, 8)
	for i := 0; i < len(reports); {
		tenant, cost := reports[i].Key.Tenant, 0
		for ; i < len(reports) && reports[i].Key.Tenant == tenant; i++ {
			if !held.Reports[i] {
				cost += 1 + weight(&reports[i])/rateBytes
			}
		}
		costs[tenant] += cost
	}
	now := l.now()
	l.mu.Lock()
	for tenant, cost := range costs {
		if ahead := max(l.paidUntil[tenant].Sub(now), 0); ahead < burst {
			l.paidUntil[tenant] = now.Add(ahead + time.Duration(cost)*time.Second/time.Duration(l.limits.Rate))
			delete(costs, tenant)
		} else {
			held.Why[tenant] = exhausted(ahead-burst/2, "tenant %q is sending more than its limit of %d reports a second", tenant, l.limits.Rate)
		}
	}
	l.mu.Unlock()
	if len(costs) == 0 {
		return
	}
	for i := range reports {
		if _, past := costs[reports[i].Key.Tenant]; past {
			held.Reports[i] = true
		}
	}
}

// holdNewCalls lets in a new call whose outcome is in the batch, since it leaves Redis at once.
func (l *Limiter) holdNewCalls(ctx context.Context, reports []call.Report, p *pressure, held *HeldBack) error {
	admitted := map[call.Key]bool{}
	var doubtful []call.Key
	for i := range reports {
		if r := &reports[i]; call.IsOutcome(r.Msg.Status) || (!p.crowded && !p.atLimit[r.Key.Tenant]) {
			admitted[r.Key] = true
		} else {
			doubtful = append(doubtful, r.Key)
		}
	}
	known, err := l.cache.Known(ctx, doubtful)
	if err != nil {
		return err
	}
	for i, key := range doubtful {
		switch {
		case known[i]:
			admitted[key] = true
		case admitted[key] || held.Why[key.Tenant] != nil:
		case p.atLimit[key.Tenant]:
			held.Why[key.Tenant] = exhausted(time.Second, "tenant %q has reached its limit of %d live calls", key.Tenant, l.limits.LiveCalls)
		default:
			held.Why[key.Tenant] = exhausted(time.Second, "the state cache is nearly full, and takes no new calls")
		}
	}
	for i := range reports {
		held.Reports[i] = !admitted[reports[i].Key]
	}
	return nil
}

func exhausted(wait time.Duration, format string, args ...any) *problem.Error {
	return &problem.Error{Kind: problem.Exhausted, Message: fmt.Sprintf(format, args...) + "; try again shortly", RetryAfter: wait}
}

// Run keeps the Limiter's view of Redis fresh until ctx ends.
func (l *Limiter) Run(ctx context.Context) error {
	for tick := time.Tick(surveyEvery); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		// While Redis is down the last view stands, and reports are refused in any case.
		if p, err := l.survey(ctx); err == nil {
			l.pressure.Store(p)
		}
		now := l.now()
		l.mu.Lock()
		maps.DeleteFunc(l.paidUntil, func(_ string, until time.Time) bool { return until.Before(now) })
		l.mu.Unlock()
	}
}

func (l *Limiter) survey(ctx context.Context) (*pressure, error) {
	crowded, err := l.cache.Crowded(ctx)
	if err != nil {
		return nil, err
	}
	atLimit, err := l.tenantsAtLimit(ctx)
	if err != nil || (!crowded && len(atLimit) == 0) {
		return nil, err
	}
	return &pressure{crowded, atLimit}, nil
}

func (l *Limiter) tenantsAtLimit(ctx context.Context) (map[string]bool, error) {
	// The total is cheap to get, and nearly always shows that no tenant can be at the limit.
	if total, err := l.cache.CountLive(ctx); err != nil || l.limits.LiveCalls == 0 || total < int64(l.limits.LiveCalls) {
		return nil, err
	}
	gauges, err := l.cache.Gauges(ctx, "")
	atLimit := map[string]bool{}
	for tenant, phases := range gauges {
		live := 0
		for phase, calls := range phases {
			if !call.Final(phase) { // a call that only waits for PostgreSQL is not the tenant's doing
				live += int(calls)
			}
		}
		if live >= l.limits.LiveCalls {
			atLimit[tenant] = true
		}
	}
	return atLimit, err
}
