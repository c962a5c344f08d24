// Package wait holds waits, and the loop of background jobs, that a context can end.
package wait

import (
	"context"
	"log/slog"
	"time"
)

// For returns nil after d, or the context's error if that ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// Every runs do after each interval, and whenever wake, which may be nil, has a value. It returns nil once ctx ends.
// It logs a run of failures when it begins, and not at each try.
func Every(ctx context.Context, interval time.Duration, wake <-chan struct{}, doing string, do func(context.Context) error) error {
	for tick, failing := time.Tick(interval), false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		case <-wake:
		}
		err := do(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn(doing+" failed, and will be tried again", "error", err)
		}
		failing = err != nil
	}
}
