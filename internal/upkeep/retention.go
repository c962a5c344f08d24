package upkeep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
)

// dropTries is how often one pass tries a month whose calls keep changing.
const dropTries = 3

// Retention says how long data is kept. Zero is for ever.
type Retention struct {
	// Calls is the time from the end of the month in which a call was first written until its row is dropped.
	Calls time.Duration
	// Metrics is the time from the end of the month in which a call started until ClickHouse drops it.
	Metrics time.Duration
}

// Retain drops the months that are past their time. A month of rows that cannot go yet is left for the next call.
func (k *Keeper) Retain(ctx context.Context, keep Retention, now time.Time) error {
	return k.alone(ctx, func(ctx context.Context) error { return k.retain(ctx, keep, now) })
}

func (k *Keeper) retain(ctx context.Context, keep Retention, now time.Time) error {
	var faults []error
	if keep.Metrics > 0 {
		faults = append(faults, k.expire(ctx, records.MonthOf(now.Add(-keep.Metrics))))
	}
	if keep.Calls > 0 {
		months, err := k.store.Months(ctx)
		faults = append(faults, err)
		for _, month := range months {
			if month.Before(records.MonthOf(now.Add(-keep.Calls))) {
				faults = append(faults, k.retire(ctx, month))
			}
		}
	}
	return errors.Join(faults...)
}

// expire first stops all shippers from sending facts of the old months, and then drops those.
func (k *Keeper) expire(ctx context.Context, before time.Time) error {
	if err := k.paused(ctx, func(_ context.Context, state *records.UpkeepState) error {
		if before.After(state.ExpiredBefore) {
			state.ExpiredBefore = before
		}
		before = state.ExpiredBefore
		return nil
	}); err != nil {
		return err
	}
	for _, tables := range []mviews.Tables{k.views.Live(), k.views.Rebuilt().Tables} {
		if err := tables.Expire(ctx, before); err != nil {
			return err
		}
	}
	return k.store.ForgetRetired(ctx, before)
}

// retire drops one partition, once ClickHouse is known to hold its calls.
func (k *Keeper) retire(ctx context.Context, month time.Time) error {
	name := month.Format("2006-01")
	if open, err := k.store.OpenCallsOf(ctx, month); err != nil || open > 0 {
		if open > 0 {
			slog.Info("keeping a month of calls, since some have no outcome yet", "month", name, "open", open)
		}
		return err
	}
	first, last, err := k.store.Starts(ctx, month)
	if err != nil {
		return err
	}
	if !first.IsZero() {
		check, err := k.reconcile(ctx, mviews.Slice{From: first.UTC().Truncate(day), Until: last.UTC().Truncate(day).Add(day)}, true)
		if err != nil {
			return fmt.Errorf("checking ClickHouse before dropping the calls of %s: %w", name, err)
		}
		// Facts that were lost after an earlier month was dropped are no reason to keep this one.
		if slices.ContainsFunc(check.Differences, func(d records.Difference) bool { return !d.Mended && d.Part != records.PartRetired }) {
			return fmt.Errorf("the calls of %s are kept, since ClickHouse does not agree with them; run `callfold reconcile`", name)
		}
	}
	var marked records.ChangeCursor
	for range dropTries {
		if marked, err = k.store.MarkMonth(ctx, month, marked); err != nil {
			return err
		}
		if err := finalizer.Drain(ctx, k.store, k.views); err != nil {
			return err
		}
		if err = k.store.DropMonth(ctx, month, marked); !errors.Is(err, records.ErrMonthInUse) {
			if err == nil {
				slog.Info("dropped a month of calls", "month", name)
			}
			return err
		}
	}
	slog.Info("keeping a month of calls for now, since it is in use", "month", name)
	return nil
}
