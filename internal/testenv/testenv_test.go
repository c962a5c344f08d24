package testenv

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	_ "github.com/ClickHouse/clickhouse-go/v2"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
)

func TestMain(m *testing.M) { Main(m) }

func TestEachDatabaseIsEmptyAndDroppedAfterItsTest(t *testing.T) {
	t.Parallel()
	for _, store := range []struct {
		driver string
		url    func(testing.TB) string
		create string
	}{
		{"pgx", Postgres, "CREATE TABLE t (n int)"},
		{"clickhouse", ClickHouse, "CREATE TABLE t (n Int32) ORDER BY n"},
	} {
		t.Run(store.driver, func(t *testing.T) {
			t.Parallel()
			var used []*sql.DB
			t.Run("two at once", func(t *testing.T) {
				for range 2 {
					db, err := sql.Open(store.driver, store.url(t))
					if err != nil {
						t.Fatal(err)
					}
					used = append(used, db)
					if _, err := db.ExecContext(t.Context(), store.create); err != nil {
						t.Fatal(err)
					}
				}
			})
			for _, db := range used {
				if _, err := db.ExecContext(t.Context(), "SELECT * FROM t"); err == nil {
					t.Error("a table outlived its test")
				}
				if err := db.Close(); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestRedisPrefixesDiffer(t *testing.T) {
	t.Parallel()
	for range 2 {
		url, prefix := Redis(t)
		opts, err := redis.ParseURL(url)
		if err != nil {
			t.Fatal(err)
		}
		client := redis.NewClient(opts)
		if n, err := client.Incr(t.Context(), prefix+"n").Result(); n != 1 || err != nil {
			t.Errorf("first INCR under %q gave %d, %v", prefix, n, err)
		}
		if err := client.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestOnlyAbandonedFoldersAreRemoved(t *testing.T) {
	t.Parallel()
	abandoned := t.TempDir()
	if err := os.WriteFile(filepath.Join(abandoned, liveFile), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for dir, wantKept := range map[string]bool{abandoned: false, root: true, t.TempDir(): true} {
		removeIfAbandoned(dir)
		if _, err := os.Stat(dir); (err == nil) != wantKept {
			t.Errorf("%s: kept = %t, want %t", dir, err == nil, wantKept)
		}
	}
}
