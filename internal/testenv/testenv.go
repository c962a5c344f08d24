// Package testenv gives tests real Redis, PostgreSQL and ClickHouse.
//
// The tests of one package share one server of each kind, started on first use,
// and each test gets a database or key prefix of its own. A store that cannot be
// started fails the test. Everything here is safe in parallel tests. A package
// that uses it needs:
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/devstack"
)

const (
	// patience is how long a condition or a cleanup may take on a busy machine.
	patience = 90 * time.Second
	// longestPause bounds the growing pause between two checks of a condition.
	longestPause = 100 * time.Millisecond
)

var (
	// root holds the data of every store that this test binary starts.
	root string
	// names numbers databases, key prefixes and folders.
	names atomic.Int64

	stopsMu sync.Mutex
	stops   []func()
)

var (
	sharedRedis = share(func(ctx context.Context) (*devstack.Redis, error) {
		return devstack.StartRedis(ctx, devstack.RedisOptions{Dir: filepath.Join(root, "redis"), Progress: os.Stderr})
	})
	sharedPostgres = share(func(ctx context.Context) (*devstack.Postgres, error) {
		return devstack.StartPostgres(ctx, devstack.PostgresOptions{
			Dir: filepath.Join(root, "postgres"), Progress: os.Stderr,
			// Syncing guards only against a power cut, which this data need not outlive.
			Config: []string{"fsync = off", "full_page_writes = off"},
		})
	})
	sharedClickHouse = share(func(ctx context.Context) (*devstack.ClickHouse, error) {
		return devstack.StartClickHouse(ctx, devstack.ClickHouseOptions{Dir: filepath.Join(root, "clickhouse"), Progress: os.Stderr})
	})
)

// Main runs a package's tests, stops the shared stores, removes their data, and exits.
func Main(m *testing.M) {
	devstack.RunIfChild()
	lock, err := makeRoot()
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		os.Exit(1)
	}
	status := m.Run()
	var stopping sync.WaitGroup
	stopsMu.Lock()
	for _, stop := range stops {
		stopping.Go(stop)
	}
	stopsMu.Unlock()
	stopping.Wait()
	if err := errors.Join(os.RemoveAll(root), lock.Close()); err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		status = 1
	}
	os.Exit(status)
}

// share returns a function that starts a store once and then hands it to each test.
func share[S interface{ Stop() error }](start func(context.Context) (S, error)) func(testing.TB) S {
	once := sync.OnceValues(func() (S, error) {
		store, err := start(context.Background())
		if err == nil {
			stopsMu.Lock()
			defer stopsMu.Unlock()
			stops = append(stops, func() {
				if err := store.Stop(); err != nil {
					fmt.Fprintln(os.Stderr, "testenv:", err)
				}
			})
		}
		return store, err
	})
	return func(t testing.TB) S {
		t.Helper()
		requireMain(t)
		store, err := once()
		if err != nil {
			t.Fatal(err)
		}
		return store
	}
}

// Redis returns the URL of the shared Redis and a key prefix, such as "test_7:",
// that is this test's alone and holds no hash tag.
func Redis(t testing.TB) (url, keyPrefix string) {
	t.Helper()
	return sharedRedis(t).URL(), newName() + ":"
}

// Postgres returns a superuser's URL for an empty database, dropped when the
// test ends. Roles and replication slots belong to the shared server, so name
// them after the database.
func Postgres(t testing.TB) string {
	t.Helper()
	return newDatabase(t, sharedPostgres(t), "DROP DATABASE IF EXISTS %s WITH (FORCE)")
}

// ClickHouse returns an admin's URL for an empty database, dropped when the test ends.
func ClickHouse(t testing.TB) string {
	t.Helper()
	return newDatabase(t, sharedClickHouse(t), "DROP DATABASE IF EXISTS %s SYNC")
}

// sqlStore is PostgreSQL or ClickHouse.
type sqlStore interface {
	URL() string
	Exec(ctx context.Context, sql string) error
}

func newDatabase(t testing.TB, store sqlStore, dropFormat string) string {
	t.Helper()
	name := newName()
	exec := func(sql string) error {
		// The test's own context has ended by the time that its cleanups run.
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return store.Exec(ctx, sql)
	}
	if err := exec("CREATE DATABASE " + name); err != nil {
		t.Fatalf("create database %s: %v", name, err)
	}
	t.Cleanup(func() {
		// An open replication slot, for one, prevents this. Main removes what is left.
		if err := exec(fmt.Sprintf(dropFormat, name)); err != nil {
			t.Logf("drop database %s: %v", name, err)
		}
	})
	u, err := url.Parse(store.URL())
	if err != nil {
		t.Fatal(err)
	}
	u.Path = name
	return u.String()
}

// Stack starts all three stores for this test alone, which may kill, restart or
// reconfigure them. They are stopped, and their data removed, when the test ends.
func Stack(t testing.TB) *devstack.Stack {
	t.Helper()
	requireMain(t)
	dir := filepath.Join(root, newName())
	stack, err := devstack.Start(t.Context(), devstack.Options{Dir: dir, Progress: os.Stderr})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(stack.Stop(), os.RemoveAll(dir)); err != nil {
			t.Error(err)
		}
	})
	return stack
}

// Eventually waits until condition holds, and fails the test, naming what it
// waited for, if that takes longer than even a busy machine needs.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for: %s", patience, what)
		}
		time.Sleep(pause)
	}
}

func newName() string { return fmt.Sprintf("test_%d", names.Add(1)) }

func requireMain(t testing.TB) {
	t.Helper()
	if root == "" {
		t.Fatal("this package needs: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
}

// PostgresProgram returns the path of a program, such as pg_dump, of the same version as the shared PostgreSQL.
func PostgresProgram(t testing.TB, name string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), sharedPostgres(t).URL())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	var dir string
	if err := conn.QueryRow(t.Context(), "SELECT setting FROM pg_config WHERE name = 'BINDIR'").Scan(&dir); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, name)
}
