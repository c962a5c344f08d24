package upkeep

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
)

const (
	// listedDifferences bounds a result, however much is wrong.
	listedDifferences = 100
	// headStart is how long shipping waits for a query to pick the parts that it will read.
	headStart = 200 * time.Millisecond
	// countersPerSlice is how many slices' worth of facts one query holds against the counters.
	countersPerSlice = 5
)

// Reconcile compares ClickHouse with PostgreSQL for the calls that started on or after since's UTC day,
// or for all if it is zero, and with repair mends what differs. The result is saved, also after an error.
func (k *Keeper) Reconcile(ctx context.Context, since time.Time, repair bool) (check *records.Check, err error) {
	err = k.alone(ctx, func(ctx context.Context) error {
		check, err = k.reconcileAndSave(ctx, since, repair)
		return err
	})
	return check, err
}

func (k *Keeper) reconcileAndSave(ctx context.Context, since time.Time, repair bool) (*records.Check, error) {
	span := mviews.AllTime
	if since.After(span.From) {
		span.From = since.UTC().Truncate(day)
	}
	check, err := k.reconcile(ctx, span, repair)
	if ctx.Err() != nil {
		return check, err // an interruption says nothing about the stores
	} else if err != nil {
		check.Error = err.Error()
	}
	return check, errors.Join(err, k.store.SaveCheck(ctx, check))
}

// A reconciliation is one pass over a span of whole days.
type reconciliation struct {
	*Keeper
	live   mviews.Tables
	repair bool
	check  records.Check
	found  map[place]records.Difference
	// short holds the days that have lost facts of retired calls.
	short map[mviews.TenantDay]bool
}

type place struct {
	mviews.TenantDay
	part records.Part
}

func (k *Keeper) reconcile(ctx context.Context, span mviews.Slice, repair bool) (*records.Check, error) {
	r := &reconciliation{Keeper: k, live: k.views.Live(), repair: repair, found: map[place]records.Difference{}, short: map[mviews.TenantDay]bool{}}
	r.check.StartedAt = time.Now()
	err := r.run(ctx, span)

	c := &r.check
	all := slices.SortedFunc(maps.Values(r.found), func(a, b records.Difference) int {
		switch {
		case a.Mended && !b.Mended:
			return 1
		case b.Mended && !a.Mended:
			return -1
		}
		return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(b.Part, a.Part))
	})
	for _, d := range all {
		if c.Found++; d.Mended {
			c.Mended++
		}
	}
	c.Differences = append([]records.Difference{}, all[:min(len(all), listedDifferences)]...)
	c.FinishedAt, c.LongestPauseMs = time.Now(), k.longestPause.Milliseconds()
	return c, err
}

func (r *reconciliation) run(ctx context.Context, span mviews.Slice) (err error) {
	if r.check.Faults, err = r.prepare(ctx, r.repair); err != nil {
		return err
	}
	if len(r.check.Faults) > 0 {
		if !r.repair {
			return nil // nothing can be compared, or even shipped
		}
		r.check.Restored, span = true, mviews.AllTime // what was put back is empty for every day
	}
	if span, err = r.kept(ctx, span); err != nil || !span.From.Before(span.Until) {
		return err
	}
	if span.From.After(mviews.AllTime.From) {
		r.check.Since = span.From.UTC()
	}
	if err := r.eachSlice(ctx, span, func(slice mviews.Slice) (int64, error) { return r.checkFacts(ctx, slice) }); err != nil {
		return err
	}
	parts, err := r.live.SplitByDays(ctx, span, uint64(countersPerSlice*r.SliceCalls))
	for _, days := range parts {
		if err == nil {
			err = r.checkCounters(ctx, days)
		}
	}
	return err
}

// note records a difference. A day that several slices share is mended only if all its parts are.
func (r *reconciliation) note(at place, surplus int64, mended bool) {
	was, seen := r.found[at]
	r.found[at] = records.Difference{
		Tenant: at.Tenant, Day: at.Day.Format(time.DateOnly), Part: at.part, Surplus: was.Surplus + surplus, Mended: mended && (was.Mended || !seen),
	}
}

func (r *reconciliation) checkFacts(ctx context.Context, slice mviews.Slice) (int64, error) {
	total, wrong, err := r.compare(ctx, slice)
	if err != nil {
		return 0, err
	}
	r.check.Calls, r.check.Retired = r.check.Calls+total.Calls, r.check.Retired+total.Retired
	left := wrong
	if r.repair && len(wrong) > 0 {
		if err = r.mendFacts(ctx, slice, wrong); err == nil {
			slice.Tenants = tenantsOf(wrong, func(place, int64) bool { return true })
			_, left, err = r.compare(ctx, slice)
		}
		if err != nil {
			left = wrong
		}
	}
	for at, surplus := range wrong {
		if _, still := left[at]; !still {
			r.note(at, surplus, true)
		}
	}
	for at, surplus := range left {
		if r.note(at, surplus, false); at.part == records.PartRetired && surplus < 0 {
			r.short[at.TenantDay] = true
		}
	}
	return total.Calls + total.Retired, err
}

// compare returns how many calls a slice should hold, and ClickHouse's surplus wherever it differs.
// Shipping is paused only while ClickHouse sums up its side.
func (r *reconciliation) compare(ctx context.Context, slice mviews.Slice) (total mviews.Digest, wrong map[place]int64, err error) {
	var rows *records.Slice
	var have mviews.Digests
	err = r.paused(ctx, func(ctx context.Context, _ *records.UpkeepState) (err error) {
		if rows, err = r.open(ctx, &slice); err == nil {
			have, err = r.live.Digest(ctx, slice)
		}
		return err
	})
	if rows != nil {
		defer rows.Close(ctx)
	}
	if err != nil {
		return total, nil, err
	}
	want := retiredDigests(rows)
	if _, err := stream(ctx, rows, slice.Tenants, func(ctx context.Context, facts []call.Fact) error { return r.live.AddDigest(ctx, want, facts) }); err != nil {
		return total, nil, err
	}
	for at := range have {
		if _, ok := want[at]; !ok {
			want[at] = mviews.Digest{}
		}
	}
	wrong = map[place]int64{}
	for at, w := range want {
		if slice.Tenants != nil && !slices.Contains(slice.Tenants, at.Tenant) {
			continue
		}
		total.Calls, total.Retired = total.Calls+w.Calls, total.Retired+w.Retired
		h := have[at]
		if h.Calls != w.Calls || h.Hash != w.Hash {
			wrong[place{at, records.PartFacts}] = h.Calls - w.Calls
		}
		if h.Retired != w.Retired {
			wrong[place{at, records.PartRetired}] = h.Retired - w.Retired
		}
	}
	return total, wrong, nil
}

func tenantsOf(wrong map[place]int64, where func(place, int64) bool) []string {
	var tenants []string
	for at, surplus := range wrong {
		if where(at, surplus) {
			tenants = append(tenants, at.Tenant)
		}
	}
	slices.Sort(tenants)
	return slices.Compact(tenants)
}

// mendFacts writes the slice anew for the tenants whose facts are wrong, and takes back copies of retired
// calls. If it is cut short, the next repair does it again.
func (r *reconciliation) mendFacts(ctx context.Context, slice mviews.Slice, wrong map[place]int64) error {
	rewrite := tenantsOf(wrong, func(at place, _ int64) bool { return at.part == records.PartFacts })
	doubled := tenantsOf(wrong, func(at place, surplus int64) bool { return at.part == records.PartRetired && surplus > 0 })
	return r.paused(ctx, func(ctx context.Context, _ *records.UpkeepState) error {
		if err := r.live.AwaitWrites(ctx); err != nil {
			return err
		}
		rows, err := r.open(ctx, &slice)
		if err != nil {
			return err
		}
		defer rows.Close(ctx)
		if slice.Tenants = doubled; doubled != nil {
			if err := r.live.RetractCopies(ctx, slice); err != nil {
				return err
			}
		}
		if slice.Tenants = rewrite; rewrite == nil {
			return nil
		}
		if err := r.live.DeleteFacts(ctx, slice); err != nil {
			return err
		}
		_, err = stream(ctx, rows, rewrite, r.live.RestoreFacts)
		return err
	})
}

// checkCounters holds some days' counters against their facts.
func (r *reconciliation) checkCounters(ctx context.Context, days mviews.Slice) error {
	wrong, err := r.suspectCounters(ctx, days)
	if err != nil {
		return err
	}
	// Where facts of retired calls are lost, the counters are all that is left of them.
	lastCopies, err := r.live.WithCounters(ctx, slices.DeleteFunc(slices.Clone(wrong), func(at mviews.TenantDay) bool { return !r.short[at] }))
	if err != nil {
		return err
	}
	wrong = slices.DeleteFunc(wrong, func(at mviews.TenantDay) bool { return slices.Contains(lastCopies, at) })
	if len(wrong) == 0 {
		return nil
	}
	var left []mviews.TenantDay
	recheck := func(ctx context.Context, _ *records.UpkeepState) (err error) {
		left, err = r.live.StillWrongCounters(ctx, wrong)
		return err
	}
	if err := r.paused(ctx, recheck); err != nil {
		return err
	}
	if wrong = left; r.repair && len(wrong) > 0 {
		err = r.paused(ctx, func(ctx context.Context, _ *records.UpkeepState) error {
			if err := r.live.AwaitWrites(ctx); err != nil {
				return err
			}
			return r.live.Recount(ctx, wrong)
		})
		if err == nil {
			err = r.paused(ctx, recheck)
		}
	}
	for _, at := range wrong {
		r.note(place{at, records.PartCounters}, 0, err == nil && !slices.Contains(left, at))
	}
	return err
}

// suspectCounters returns the days whose counters may be wrong. A day cannot be split, and may be huge, so
// shipping waits only until the query has most likely picked its parts. If it had not, a day that is right
// can be among these.
func (r *reconciliation) suspectCounters(ctx context.Context, days mviews.Slice) ([]mviews.TenantDay, error) {
	var wrong []mviews.TenantDay
	var queryErr error
	done := make(chan struct{})
	err := r.paused(ctx, func(context.Context, *records.UpkeepState) error {
		go func() {
			defer close(done)
			wrong, queryErr = r.live.WrongCounters(ctx, days)
		}()
		select {
		case <-done:
		case <-time.After(headStart):
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	<-done
	return wrong, queryErr
}
