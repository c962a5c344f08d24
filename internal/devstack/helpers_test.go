package devstack

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	_ "github.com/ClickHouse/clickhouse-go/v2"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
)

// parentEnv names a folder in which the test binary is to run a stack, and no tests.
const parentEnv = "DEVSTACK_TEST_PARENT"

func TestMain(m *testing.M) {
	RunIfChild()
	if dir := os.Getenv(parentEnv); dir != "" {
		runParent(dir)
		return
	}
	m.Run()
}

// runParent starts a stack, prints its URLs, and waits to be killed.
func runParent(dir string) {
	s, err := Start(context.Background(), Options{Dir: dir, Progress: os.Stderr})
	if err != nil {
		panic(err)
	}
	fmt.Println(s.Redis.URL(), s.Postgres.URL(), s.ClickHouse.URL())
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = s.Stop()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for: %s", what)
		}
	}
}

func stopAtEnd(t *testing.T, s interface{ Stop() error }) {
	t.Helper()
	t.Cleanup(func() {
		if err := s.Stop(); err != nil {
			t.Error(err)
		}
	})
}

func startStack(t *testing.T, dir string) *Stack {
	t.Helper()
	s, err := Start(t.Context(), Options{Dir: dir, Progress: os.Stderr})
	must(t, err)
	stopAtEnd(t, s)
	return s
}

func openSQL(t *testing.T, url string) *sql.DB {
	t.Helper()
	driver := "clickhouse"
	if strings.HasPrefix(url, "postgres") {
		driver = "pgx"
	}
	db, err := sql.Open(driver, url)
	must(t, err)
	db.SetMaxIdleConns(0) // the stores restart between statements
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func execSQL(t *testing.T, url string, statements ...string) {
	t.Helper()
	db := openSQL(t, url)
	for _, statement := range statements {
		_, err := db.ExecContext(t.Context(), statement)
		must(t, err)
	}
}

func queryText(t *testing.T, url, query string) string {
	t.Helper()
	var text string
	must(t, openSQL(t, url).QueryRowContext(t.Context(), query).Scan(&text))
	return text
}

func openRedis(t *testing.T, url string) *redis.Client {
	t.Helper()
	opts, err := redis.ParseURL(url)
	must(t, err)
	client := redis.NewClient(opts)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
