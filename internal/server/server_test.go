package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) {
	calltest.Seed(10)
	testenv.Main(m)
}

var report = calltest.Report

func postgres(t *testing.T, e *servertest.Env) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), e.Server.Config.PostgresURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close(t.Context()) })
	return conn
}

func queryOne[T any](t *testing.T, conn *pgx.Conn, sql string, args ...any) (value T) {
	t.Helper()
	if err := conn.QueryRow(t.Context(), sql, args...).Scan(&value); err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return value
}

// rest makes a request, decodes a JSON answer into out if that is not nil, and returns the status code.
func rest(t *testing.T, e *servertest.Env, key, method, path, body string, out any) int {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, e.Server.URL()+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	if key != "" {
		req.Header.Set("Authorization", "Bearer "+key)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if out != nil {
		if text, _ := io.ReadAll(res.Body); json.Unmarshal(text, out) != nil {
			t.Fatalf("%s %s answered %d %s", method, path, res.StatusCode, text)
		}
	}
	return res.StatusCode
}

func wantCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func liveCalls(t *testing.T, e *servertest.Env) string {
	t.Helper()
	res, err := e.Calls.CountLiveCalls(e.As(e.PlatformKey), new(pb.CountLiveCallsRequest))
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(res.Statuses)
}

func TestProcessesMayMigrateAtOnce(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			store, err := records.Open(url)
			if err == nil {
				defer store.Close()
				err = store.Migrate(t.Context())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func TestABadConfigurationNamesEveryFault(t *testing.T) {
	t.Parallel()
	c, err := server.DefaultConfig()
	if err != nil {
		t.Fatal(err)
	}
	c.RedisURL, c.Writes.Settle, c.Writes.CheckpointOn = "", 0, []string{"DONE"}
	c.CORSOrigins, c.TLSKey, c.Kafka.Topics = []string{"*"}, "key.pem", []string{"calls"}
	c.Resilience.TenantRate, c.Analytics.QueryTime, c.BI.Threads, c.Upkeep.ReconcileDays, c.Retention.KeepCallsDays = -1, 0, 0, 0, -1
	_, err = server.New(t.Context(), c)
	for _, want := range []string{
		"CALLFOLD_REDIS_URL", "--settle", `"DONE"`, "--cors-origins", "--tls-cert", "--kafka-brokers",
		"--tenant-rate", "--query-time", "--bi-threads", "--reconcile-days", "--keep-calls-days",
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v does not name %s", err, want)
		}
	}
}
