package finalizer_test

import (
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ended(id string) *pb.Report { return &pb.Report{CallId: id, Status: pb.Status_COMPLETED} }

// A site is a server, and connections to its stores that go around it.
type site struct {
	*servertest.Env
	t          *testing.T
	redis      *redis.Client
	postgres   *pgxpool.Pool
	clickhouse clickhouse.Conn
}

func newSite(t *testing.T, env *servertest.Env) *site {
	t.Helper()
	config := env.Server.Config
	redisOptions, err := redis.ParseURL(config.RedisURL)
	must(t, err)
	clickhouseOptions, err := clickhouse.ParseDSN(config.ClickHouseURL)
	must(t, err)
	s := &site{Env: env, t: t, redis: redis.NewClient(redisOptions)}
	s.clickhouse, err = clickhouse.Open(clickhouseOptions)
	must(t, err)
	s.postgres, err = pgxpool.New(t.Context(), config.PostgresURL)
	must(t, err)
	t.Cleanup(func() {
		s.postgres.Close()
		s.redis.Close()
		s.clickhouse.Close()
	})
	return s
}

func (s *site) exec(sql string) {
	s.t.Helper()
	_, err := s.postgres.Exec(s.t.Context(), sql)
	must(s.t, err)
}

// count and counted return -1 while their store is out of reach.
func (s *site) count(where string) int {
	n := -1
	_ = s.postgres.QueryRow(s.t.Context(), "SELECT count(*) FROM callfold.calls WHERE "+where).Scan(&n)
	return n
}

func (s *site) counted() int {
	n := int64(-1)
	_ = s.clickhouse.QueryRow(s.t.Context(), "SELECT sum(n_calls) FROM counters WHERE daily AND detailed").Scan(&n)
	return int(n)
}

func (s *site) awaitRows(n int) {
	s.t.Helper()
	testenv.Eventually(s.t, "the calls' rows", func() bool { return s.count("true") == n })
}
