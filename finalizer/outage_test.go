package finalizer_test

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestReportsAreTakenWhileStoresAreDownAndDrainFromAFullRedis(t *testing.T) {
	t.Parallel()
	stack := testenv.Stack(t)
	config, err := server.DefaultConfig()
	must(t, err)
	config.GRPC, config.HTTP = "127.0.0.1:0", "127.0.0.1:0"
	config.RedisURL, config.PostgresURL, config.ClickHouseURL = stack.Redis.URL(), stack.Postgres.URL(), stack.ClickHouse.URL()
	stack.ClickHouse.Kill()
	env := newSite(t, servertest.Run(t, config))
	env.Send(ended("without-clickhouse"))
	env.awaitRows(1)

	stack.Postgres.Kill()
	limit := env.redis.InfoMap(t.Context(), "memory").Item("Memory", "used_memory")
	var used int
	_, err = fmt.Sscan(limit, &used)
	must(t, err)
	must(t, env.redis.ConfigSet(t.Context(), "maxmemory", fmt.Sprint(used+2<<20)).Err())
	calls := 1
	for ; ; calls++ {
		report := ended(fmt.Sprint("without-postgres-", calls))
		report.Transcript = strings.Repeat("a long call ", 4000)
		if _, err = env.Ingest.Report(env.As(env.Key), &pb.ReportRequest{Reports: []*pb.Report{report}}); err != nil || calls > 1000 {
			break
		}
	}
	if s := status.Convert(err); s.Code() != codes.ResourceExhausted || len(s.Details()) != 1 || calls < 10 {
		t.Fatalf("after %d calls got %v, want RESOURCE_EXHAUSTED with a retry delay", calls, err)
	}

	must(t, env.redis.ConfigSet(t.Context(), "maxmemory", "1").Err()) // full, however much drains
	must(t, stack.Postgres.Start(t.Context()))
	must(t, stack.ClickHouse.Start(t.Context()))
	testenv.Eventually(t, "everything to drain", func() bool {
		live, _ := env.Server.Cache.CountLive(t.Context())
		outbox, err := env.Server.Store.Outbox(t.Context())
		return live == 0 && err == nil && outbox.Facts == 0
	})
	env.awaitRows(calls)
	if counted := env.counted(); counted != calls {
		t.Errorf("%d calls are counted, want %d", counted, calls)
	}
}

func TestCheckpointedCallsEndAfterRedisIsWiped(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	config.Writes.CheckpointAfter = time.Millisecond
	env := newSite(t, servertest.Run(t, config))
	env.Send(&pb.Report{CallId: "goes-on", Status: pb.Status_IN_PROGRESS, Campaign: "kept"}, &pb.Report{CallId: "goes-silent", Status: pb.Status_IN_PROGRESS})
	env.awaitRows(2)
	env.Stop()
	keys, err := env.redis.Keys(t.Context(), config.RedisPrefix+"*").Result()
	must(t, err)
	must(t, env.redis.Del(t.Context(), keys...).Err())

	config.Writes.TimeoutInProgress = time.Millisecond
	env = newSite(t, servertest.Run(t, config))
	env.SendAndWait(ended("goes-on"))
	if c := env.Get("goes-on"); c.Status != pb.Status_COMPLETED || c.Campaign != "kept" || c.AnsweredAt == nil {
		t.Errorf("the call lost its checkpoint: %v", c)
	}
	testenv.Eventually(t, "the silent call to time out", func() bool { return env.count("status = 'LOST'") == 1 && env.counted() == 2 })
}

func TestAWriterThatFreezesMidStatementLosesItsLocks(t *testing.T) {
	t.Parallel()
	env := newSite(t, servertest.Start(t))
	frozen, err := env.postgres.Acquire(t.Context())
	must(t, err)
	const shardLocks = 0x63666c30
	_, err = frozen.Exec(t.Context(), fmt.Sprintf("BEGIN; SELECT pg_advisory_xact_lock(%d, %d)", shardLocks, keyOf("blocked").Shard()))
	must(t, err)
	rows, silent := io.Pipe()
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = frozen.Conn().PgConn().CopyFrom(t.Context(), rows, "COPY callfold.tenants FROM STDIN")
		frozen.Release()
	})
	defer copying.Wait()
	defer silent.Close()

	env.Send(ended("blocked"))
	if ended, err := env.Server.Store.EndStalled(t.Context(), time.Hour); ended != 0 || err != nil || env.count("true") != 0 {
		t.Fatalf("%d sessions were ended early, or the lock holds nobody up (%v)", ended, err)
	}
	testenv.Eventually(t, "the frozen session to be ended", func() bool {
		_, err := env.Server.Store.EndStalled(t.Context(), 200*time.Millisecond)
		return err == nil && env.count("true") == 1
	})
}
