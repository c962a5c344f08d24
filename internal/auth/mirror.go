package auth

import (
	"context"
	"crypto/sha256"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/callfold/callfold/internal/wait"
)

// A digest is the hash of a token.
type digest = [sha256.Size]byte

// A mirror is a copy in memory of what PostgreSQL keeps under the hashes of tokens.
type mirror[T any] struct {
	what    string
	load    func(context.Context) (map[digest]*T, error)
	entries atomic.Pointer[map[digest]*T]
	// An unknown token may have been made a moment ago, so it waits for a reload. Reloads are shared
	// and paced, so that a burst with a new token is let in and one with wrong tokens spares PostgreSQL.
	pace    *rate.Limiter
	reloads singleflight.Group
}

func newMirror[T any](ctx context.Context, what string, load func(context.Context) (map[digest]*T, error)) (*mirror[T], error) {
	m := &mirror[T]{what: what, load: load, pace: rate.NewLimiter(10, 20)}
	entries, err := load(ctx)
	m.entries.Store(&entries)
	return m, err
}

// Run keeps the copy fresh until ctx ends, and keeps the last one through an outage.
func (m *mirror[T]) Run(ctx context.Context) error {
	return wait.Every(ctx, ReloadEvery, nil, "reloading the "+m.what, m.refresh)
}

// refresh runs one reload at a time, so that an older copy never replaces a newer.
func (m *mirror[T]) refresh(ctx context.Context) error {
	_, err, _ := m.reloads.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ReloadEvery)
		defer cancel()
		if err := m.pace.Wait(ctx); err != nil {
			return nil, err
		}
		entries, err := m.load(ctx)
		if err == nil {
			m.entries.Store(&entries)
		}
		return nil, err
	})
	return err
}

// find returns what the token names, or nil. The error is that of a reload that was needed and failed.
func (m *mirror[T]) find(ctx context.Context, token string) (*T, error) {
	hash := sha256.Sum256([]byte(token))
	// Twice, since the first may join a reload that began before the token was made.
	for reloads := 0; ; reloads++ {
		if found := (*m.entries.Load())[hash]; found != nil || reloads == 2 {
			return found, nil
		}
		if err := m.refresh(ctx); err != nil {
			return nil, err
		}
	}
}
