package upkeep

import (
	"context"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
)

// Rebuilt says what a rebuild did.
type Rebuilt struct {
	// ResumedAt is the start time that an earlier run had reached. It is zero if there was none.
	ResumedAt time.Time `json:"resumed_at,omitzero"`
	// Calls came from PostgreSQL, and Retired from the old tables, in this run.
	Calls   int64 `json:"calls"`
	Retired int64 `json:"retired"`
	// CarriedDays kept their old counters, because facts of retired calls were lost.
	CarriedDays    int   `json:"carried_days"`
	LongestPauseMs int64 `json:"longest_pause_ms"`
}

// Rebuild fills new tables from PostgreSQL, oldest calls first, and swaps them in. Queries read the old ones
// until then, and every shipper keeps what has been copied up to date. Each slice is durable when it is
// done, so a later call goes on from where an interrupted one stopped.
func (k *Keeper) Rebuild(ctx context.Context) (result Rebuilt, err error) {
	err = k.alone(ctx, func(ctx context.Context) error {
		// Shipments need the live tables, and the swap needs them to have the same columns as the new ones.
		if _, err := k.prepare(ctx, true); err != nil {
			return err
		}
		span, err := k.beginRebuild(ctx, &result)
		if err != nil {
			return err
		}
		if err := k.eachSlice(ctx, span, func(slice mviews.Slice) (int64, error) { return k.copySlice(ctx, slice, &result) }); err != nil {
			return err
		}
		rebuilt := k.views.Rebuilt()
		if err := k.paused(ctx, func(ctx context.Context, state *records.UpkeepState) error {
			if err := rebuilt.CarryCounters(ctx, state.CarriedDays); err != nil {
				return err
			}
			result.CarriedDays, state.RebuiltUntil, state.CarriedDays = len(state.CarriedDays), time.Time{}, nil
			return rebuilt.SwapIn(ctx)
		}); err != nil {
			return err
		}
		return rebuilt.Drop(ctx)
	})
	result.LongestPauseMs = k.longestPause.Milliseconds()
	return result, err
}

// AbortRebuild gives up an unfinished rebuild, if there is one, and drops its tables.
func (k *Keeper) AbortRebuild(ctx context.Context) error {
	return k.alone(ctx, k.abortRebuild)
}

func (k *Keeper) abortRebuild(ctx context.Context) error {
	// The tables go first: whatever is wrong with them must not keep the last shipment from finishing.
	if err := k.views.Rebuilt().Drop(ctx); err != nil {
		return err
	}
	return k.paused(ctx, func(_ context.Context, state *records.UpkeepState) error {
		state.RebuiltUntil, state.CarriedDays = time.Time{}, nil
		return nil
	})
}

// beginRebuild readies the new tables, and returns the span that they still lack.
func (k *Keeper) beginRebuild(ctx context.Context, result *Rebuilt) (mviews.Slice, error) {
	span, rebuilt := mviews.AllTime, k.views.Rebuilt()
	state, err := k.store.UpkeepState(ctx)
	if err != nil {
		return span, err
	}
	if !state.RebuiltUntil.IsZero() {
		faults, err := rebuilt.Faults(ctx)
		if err != nil {
			return span, err
		}
		if len(faults) == 0 {
			result.ResumedAt, span.From = state.RebuiltUntil.UTC(), state.RebuiltUntil
			if err := k.dropUnfinishedSlice(ctx, span); err != nil {
				return span, err
			}
			return k.kept(ctx, span)
		}
		if err := k.abortRebuild(ctx); err != nil {
			return span, err
		}
	}
	// Dropping the old ones waits for any insert that a killed run left behind.
	if err := rebuilt.Create(ctx); err != nil {
		return span, err
	}
	return k.kept(ctx, span)
}

// dropUnfinishedSlice removes what an interrupted run wrote past the point that it had recorded.
func (k *Keeper) dropUnfinishedSlice(ctx context.Context, rest mviews.Slice) error {
	rebuilt := k.views.Rebuilt()
	return k.paused(ctx, func(ctx context.Context, _ *records.UpkeepState) error {
		if err := rebuilt.AwaitWrites(ctx); err != nil {
			return err
		}
		if err := rebuilt.DeleteFacts(ctx, rest); err != nil {
			return err
		}
		wrong, err := rebuilt.WrongCounters(ctx, mviews.Slice{From: rest.From.UTC().Truncate(day), Until: rest.Until})
		if err != nil {
			return err
		}
		return rebuilt.Recount(ctx, wrong)
	})
}

// copySlice fills one slice of the new tables, and from then on has shippers keep it up to date.
func (k *Keeper) copySlice(ctx context.Context, slice mviews.Slice, result *Rebuilt) (copied int64, err error) {
	rebuilt := k.views.Rebuilt()
	err = k.paused(ctx, func(ctx context.Context, state *records.UpkeepState) error {
		rows, err := k.open(ctx, &slice)
		if err != nil {
			return err
		}
		defer rows.Close(ctx)
		if copied, err = stream(ctx, rows, nil, rebuilt.Add); err != nil {
			return err
		}
		result.Calls, state.RebuiltUntil = result.Calls+copied, slice.Until
		if len(slice.Retired) == 0 {
			return nil
		}
		copied += int64(len(slice.Retired))
		return k.copyRetired(ctx, slice, retiredDigests(rows), state, result)
	})
	return copied, err
}

// copyRetired takes over what only the old tables hold: the facts of retired calls or, where those are lost, the counters.
func (k *Keeper) copyRetired(ctx context.Context, slice mviews.Slice, want mviews.Digests, state *records.UpkeepState, result *Rebuilt) error {
	rebuilt := k.views.Rebuilt()
	if err := rebuilt.CopyRetired(ctx, slice); err != nil {
		return err
	}
	have, err := rebuilt.Digest(ctx, slice)
	if err != nil {
		return err
	}
	var short []mviews.TenantDay
	for at, w := range want {
		if result.Retired += have[at].Retired; have[at].Retired < w.Retired {
			short = append(short, at)
		}
	}
	short, err = k.views.Live().WithCounters(ctx, short)
	for _, at := range short {
		if !slices.ContainsFunc(state.CarriedDays, at.Day.Equal) {
			state.CarriedDays = append(state.CarriedDays, at.Day)
		}
	}
	return err
}
