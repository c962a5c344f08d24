package loadtest

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/loadtest/baseline"
	"github.com/callfold/callfold/mviews"
)

//go:embed sql/await_no_slots.sql
var awaitNoSlotsSQL string

// A site is where one path is run: a database of its own on the trial's stores, or else the trial's target.
type site struct {
	*Trial
	path Path
	// These are unset for a target.
	stack    *devstack.Stack
	stores   server.Stores
	key      string
	postgres *pgx.Conn
	counters clickhouse.Conn
}

// eachSite measures each of the trial's paths in turn.
func (t *Trial) eachSite(ctx context.Context, measure func(*site) (*PathRun, error)) (_ map[Path]*PathRun, err error) {
	if t.Target != nil {
		run, err := measure(&site{Trial: t, path: Callfold})
		return map[Path]*PathRun{Callfold: run}, err
	}
	t.progress("starting the stores", 0, 0)
	stack, err := devstack.Start(ctx, devstack.Options{Dir: filepath.Join(t.Dir, "stores"), Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stack.Stop()) }()
	runs := map[Path]*PathRun{}
	for _, path := range allPaths {
		if !slices.Contains(t.Paths, path) {
			continue
		}
		s := &site{Trial: t, path: path, stack: stack}
		if err = s.open(ctx); err == nil {
			runs[path], err = measure(s)
		}
		if err = errors.Join(err, s.close(ctx)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return runs, nil
}

func (s *site) database() string { return "run_" + string(s.path) }

// open gives the path callfold's schema and a key.
func (s *site) open(ctx context.Context) error {
	if err := s.stack.Postgres.Exec(ctx, "CREATE DATABASE "+s.database()); err != nil {
		return err
	}
	address, err := url.Parse(s.stack.Postgres.URL())
	if err != nil {
		return err
	}
	address.Path = s.database()
	if s.stores, err = server.NewStores(s.stack.Redis.URL(), address.String(), s.stack.ClickHouse.URL()); err != nil {
		return err
	}
	store, err := records.Open(s.stores.PostgresURL)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	if s.key, err = auth.CreateKey(ctx, store, auth.KeySpec{Scopes: auth.Scopes}, time.Now()); err != nil {
		return err
	}
	if s.postgres, err = pgx.Connect(ctx, s.stores.PostgresURL); err != nil {
		return err
	}
	if s.path != Callfold {
		return baseline.Setup(ctx, s.postgres, s.path == DirectFull)
	}
	return s.openCounters(ctx)
}

func (s *site) openCounters(ctx context.Context) error {
	views, err := mviews.Open(s.stores.ClickHouseURL)
	if err != nil {
		return err
	}
	defer views.Close()
	if err := views.Migrate(ctx); err != nil {
		return err
	}
	options, err := clickhouse.ParseDSN(s.stores.ClickHouseURL)
	if err == nil {
		s.counters, err = clickhouse.Open(options)
	}
	return err
}

// close drops the database, so that its vacuuming does not fall to the next path.
func (s *site) close(ctx context.Context) error {
	if s.counters != nil {
		s.counters.Close()
	}
	if s.postgres != nil {
		s.postgres.Close(ctx)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // the stores are about to be deleted, and the caller has the cause
	}
	if err := s.stack.Postgres.Exec(ctx, awaitNoSlotsSQL); err != nil {
		return err
	}
	return s.stack.Postgres.Exec(ctx, "DROP DATABASE IF EXISTS "+s.database()+" WITH (FORCE)")
}

// serve runs use against a fresh server of a path. The pid is 0 for a target.
func (s *site) serve(path Path, profile bool, use func(conn grpc.ClientConnInterface, pid int) error) error {
	if s.Target != nil {
		return use(s.Target, 0)
	}
	spec := childSpec{Path: path, Stores: s.stores, Policy: s.Policy}
	if profile && s.ProfileDir != "" {
		if err := os.MkdirAll(s.ProfileDir, 0o755); err != nil {
			return err
		}
		spec.Profile = filepath.Join(s.ProfileDir, string(path)+".pprof")
	}
	c, err := startChild(s.Child, spec, s.key)
	if err != nil {
		return err
	}
	err = use(c.conn, c.cmd.Process.Pid)
	return errors.Join(err, c.stop())
}
