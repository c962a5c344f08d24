package ingest

import (
	"context"
	"fmt"
	"maps"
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

// Append passes on every report that may come in. If any may not, it then returns a problem.Exhausted,
// so that the sender tries the batch again; the repeats change nothing.
func (l *Limiter) Append(ctx context.Context, reports []call.Report) error {
	reports, refusal := l.withinRate(reports)
	if p := l.pressure.Load(); p != nil {
		var held *problem.Error
		var err error
		if reports, held, err = l.withRoom(ctx, reports, p); err != nil {
			return err
		} else if held != nil {
			refusal = held
		}
	}
	if len(reports) > 0 {
		if err := l.sink.Append(ctx, reports); err != nil {
			return err
		}
	}
	if refusal != nil {
		return refusal
	}
	return nil
}

// withinRate lets a tenant's whole share of a batch in or none of it, so that a batch of any size can pass.
func (l *Limiter) withinRate(reports []call.Report) (_ []call.Report, refusal *problem.Error) {
	if l.limits.Rate == 0 {
		return reports, nil
	}
	costs := make(map[string]int, 8)
	for i := 0; i < len(reports); {
		tenant, cost := reports[i].Key.Tenant, 0
		for ; i < len(reports) && reports[i].Key.Tenant == tenant; i++ {
			cost += 1 + weight(&reports[i])/rateBytes
		}
		costs[tenant] += cost
	}
	now := l.now()
	l.mu.Lock()
	for tenant, cost := range costs {
		ahead := max(l.paidUntil[tenant].Sub(now), 0)
		if ahead < burst {
			l.paidUntil[tenant] = now.Add(ahead + time.Duration(cost)*time.Second/time.Duration(l.limits.Rate))
			delete(costs, tenant)
		} else if wait := ahead - burst/2; refusal == nil || wait > refusal.RetryAfter {
			refusal = exhausted(wait, "tenant %q is sending more than its limit of %d reports a second", tenant, l.limits.Rate)
		}
	}
	l.mu.Unlock()
	if refusal == nil {
		return reports, nil
	}
	return without(reports, func(r *call.Report) bool { return costs[r.Key.Tenant] > 0 }), refusal
}

// withRoom holds back new calls. One whose outcome is in the batch gets in, since it leaves Redis at once.
func (l *Limiter) withRoom(ctx context.Context, reports []call.Report, p *pressure) (_ []call.Report, refusal *problem.Error, err error) {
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
		return nil, nil, err
	}
	for i, key := range doubtful {
		switch {
		case known[i]:
			admitted[key] = true
		case admitted[key] || refusal != nil:
		case p.atLimit[key.Tenant]:
			refusal = exhausted(time.Second, "tenant %q has reached its limit of %d live calls", key.Tenant, l.limits.LiveCalls)
		default:
			refusal = exhausted(time.Second, "the state cache is nearly full, and takes no new calls")
		}
	}
	return without(reports, func(r *call.Report) bool { return !admitted[r.Key] }), refusal, nil
}

func exhausted(wait time.Duration, format string, args ...any) *problem.Error {
	return &problem.Error{Kind: problem.Exhausted, Message: fmt.Sprintf(format, args...) + "; try again shortly", RetryAfter: wait}
}

func without(reports []call.Report, drop func(*call.Report) bool) (kept []call.Report) {
	for i := range reports {
		if !drop(&reports[i]) {
			kept = append(kept, reports[i])
		}
	}
	return kept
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
