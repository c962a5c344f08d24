package upkeep

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/wait"
)

const (
	// duePoll is how often a server looks whether a job is due. The first look comes as long after its start.
	duePoll = time.Minute
	// restFactor keeps reconciling to a twentieth of the time, however many calls a day has.
	restFactor = 20
	// retentionEvery is the time between passes of retention. Whole months expire, so there is no hurry.
	retentionEvery = time.Hour
)

// KeepReconciling checks and mends the last few UTC days, today included, until ctx ends. However many
// processes run it, one does so at most once in each interval.
func (k *Keeper) KeepReconciling(ctx context.Context, days int, every time.Duration) error {
	for wait.For(ctx, min(every, duePoll)) == nil {
		k.unlessBusy(ctx, "reconciling", func(ctx context.Context) error {
			if due, err := k.store.CheckDue(ctx); err != nil || !due {
				return err
			}
			check, err := k.reconcileAndSave(ctx, time.Now().AddDate(0, 0, 1-days), true)
			if check.Found > 0 || len(check.Faults) > 0 {
				slog.Warn("ClickHouse differed from PostgreSQL; `callfold reconcile` checks earlier days too",
					"found", check.Found, "mended", check.Mended, "tables", check.Faults)
			}
			rest := restFactor * check.FinishedAt.Sub(check.StartedAt)
			if err == nil {
				rest = max(rest, every)
			}
			return errors.Join(err, k.store.PutOffCheck(ctx, min(rest, max(every, day))))
		})
	}
	return nil
}

// KeepRetaining applies retention until ctx ends.
func (k *Keeper) KeepRetaining(ctx context.Context, keep Retention) error {
	for rest := time.Duration(0); wait.For(ctx, rest) == nil; {
		rest = duePoll
		if k.unlessBusy(ctx, "applying retention", func(ctx context.Context) error { return k.retain(ctx, keep, time.Now()) }) {
			rest = retentionEvery
		}
	}
	return nil
}

// unlessBusy reports whether it was this process's turn. A failure is logged, since a server outlasts its stores being down.
func (k *Keeper) unlessBusy(ctx context.Context, doing string, job func(context.Context) error) (ran bool) {
	err := k.store.WithUpkeepLock(ctx, job)
	if errors.Is(err, records.ErrUpkeepRunning) {
		return false
	} else if err != nil && ctx.Err() == nil {
		slog.Warn(doing+" failed, and will be tried again", "error", err)
	}
	return true
}
