// Package devstack finds or installs Redis, PostgreSQL and ClickHouse, and runs
// them as child processes for development, tests and load tests.
//
// Each store keeps its data, password and log in a folder of its own, listens on
// loopback only, and dies with the process that started it. A program that uses
// this package must call [RunIfChild] before anything else.
package devstack

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sync/errgroup"
)

// database is the database that Start creates in PostgreSQL and in ClickHouse.
const database = "callfold"

// Options configures [Start].
type Options struct {
	// Dir holds the stores' data. It is created if missing.
	Dir string
	// Progress receives a line for each step of an install. Nil discards them.
	Progress io.Writer
}

// Stack is the three stores, running under one folder.
type Stack struct {
	Redis      *Redis
	Postgres   *Postgres
	ClickHouse *ClickHouse

	lock     *os.File
	stopped  chan struct{}
	stopOnce sync.Once
}

// Start returns once all three stores take connections, installing what is
// missing. The context bounds the start only; the stores run until Stop. If
// another stack is using the folder, the error wraps [ErrInUse].
func Start(ctx context.Context, opts Options) (*Stack, error) {
	dir, err := makeDir(opts.Dir)
	if err != nil {
		return nil, err
	}
	lock, err := claimDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Stack{lock: lock, stopped: make(chan struct{})}
	progress := &sharedWriter{w: orDiscard(opts.Progress)}

	// No failure cancels the others: their installs are needed next time, and all
	// that is missing should be named at once.
	var errs [3]error
	var starting sync.WaitGroup
	starting.Go(func() {
		s.Redis, errs[0] = StartRedis(ctx, RedisOptions{Dir: filepath.Join(dir, "redis"), Progress: progress})
	})
	starting.Go(func() {
		s.Postgres, errs[1] = StartPostgres(ctx, PostgresOptions{Dir: filepath.Join(dir, "postgres"), Progress: progress})
	})
	starting.Go(func() {
		s.ClickHouse, errs[2] = StartClickHouse(ctx, ClickHouseOptions{Dir: filepath.Join(dir, "clickhouse"), Progress: progress})
	})
	starting.Wait()
	if err := oneError(errs[:]); err != nil {
		return nil, errors.Join(cmp.Or(ctx.Err(), err), s.Stop())
	}
	return s, nil
}

// oneError returns all that is missing as one error, or else the first error.
func oneError(errs []error) error {
	var all missingError
	for _, err := range errs {
		if missing, ok := errors.AsType[missingError](err); ok {
			all = append(all, missing...)
		}
	}
	if len(all) > 0 {
		return all
	}
	return cmp.Or(errs...)
}

// Stop shuts the stores down cleanly and frees the folder. A repeat is harmless.
func (s *Stack) Stop() error {
	var group errgroup.Group
	if s.Redis != nil {
		group.Go(s.Redis.Stop)
	}
	if s.Postgres != nil {
		group.Go(s.Postgres.Stop)
	}
	if s.ClickHouse != nil {
		group.Go(s.ClickHouse.Stop)
	}
	err := group.Wait()
	s.stopOnce.Do(func() {
		close(s.stopped)
		err = errors.Join(err, s.lock.Close())
	})
	return err
}

// Wait blocks until a store dies without having been stopped or killed through
// this package, and returns an error with its name and the end of its log. It
// returns nil once the context ends or the stack is stopped.
func (s *Stack) Wait(ctx context.Context) error {
	select {
	case err := <-s.Redis.died:
		return err
	case err := <-s.Postgres.died:
		return err
	case err := <-s.ClickHouse.died:
		return err
	case <-s.stopped:
		return nil
	case <-ctx.Done():
		return nil
	}
}

// sharedWriter lets the three stores report progress to one writer at once.
type sharedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (s *sharedWriter) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.w.Write(p)
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}
