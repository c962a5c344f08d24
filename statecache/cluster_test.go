package statecache_test

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

// startCluster returns three primaries, followed by a replica of each. None of them writes to disk.
func startCluster(t *testing.T) []*node {
	t.Helper()
	ctx, nodes := t.Context(), make([]*node, 6)
	for i := range nodes {
		nodes[i] = startNode(t, "cluster-enabled yes", "cluster-node-timeout 2000", "cluster-replica-validity-factor 0",
			"cluster-allow-replica-migration no", "appendonly no", "repl-diskless-sync-delay 0")
		must(t, nodes[i].client.Do(ctx, "CLUSTER", "SET-CONFIG-EPOCH", i+1).Err())
	}
	for i, n := range nodes[:3] {
		must(t, n.client.ClusterAddSlotsRange(ctx, i*16384/3, (i+1)*16384/3-1).Err())
	}
	for i, n := range nodes {
		for _, other := range nodes[:i] {
			must(t, n.client.Do(ctx, "CLUSTER", "MEET", "127.0.0.1", other.Port, other.SidePort).Err())
		}
	}
	for i, replica := range nodes[3:] {
		testenv.Eventually(t, "a replica to know its primary", func() bool { return replica.client.ClusterReplicate(ctx, nodes[i].id(t)).Err() == nil })
	}
	for _, n := range nodes {
		testenv.Eventually(t, "the cluster to form", func() bool {
			return strings.Contains(n.client.ClusterInfo(ctx).Val(), "cluster_state:ok") &&
				strings.Count(n.client.ClusterNodes(ctx).Val(), "slave") == 3 &&
				n.client.InfoMap(ctx, "replication").Item("Replication", "master_link_status") != "down"
		})
	}
	return nodes
}

type node struct {
	*devstack.Redis
	client *redis.Client
}

func (n *node) id(t *testing.T) string { return n.client.ClusterMyID(t.Context()).Val() }

const password = "shared-by-the-nodes"

func startNode(t *testing.T, config ...string) *node {
	t.Helper()
	server, err := devstack.StartRedis(t.Context(), devstack.RedisOptions{Dir: t.TempDir(), Password: password, Config: config})
	must(t, err)
	n := &node{server, redis.NewClient(&redis.Options{Addr: server.Addr(), Password: password})}
	t.Cleanup(func() {
		n.client.Close()
		server.Kill()
		must(t, server.Stop())
	})
	return n
}

// moveSlot takes the steps of `redis-cli --cluster reshard`.
func moveSlot(t *testing.T, slot int, from, to, third *node) {
	t.Helper()
	ctx := t.Context()
	must(t, to.client.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", from.id(t)).Err())
	must(t, from.client.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", to.id(t)).Err())
	host, port, _ := net.SplitHostPort(to.Addr())
	for {
		keys, err := from.client.ClusterGetKeysInSlot(ctx, slot, 1).Result()
		if must(t, err); len(keys) == 0 {
			break
		}
		must(t, from.client.Do(ctx, "MIGRATE", host, port, keys[0], 0, 60_000, "AUTH", password).Err())
	}
	for _, n := range []*node{to, from, third} {
		must(t, n.client.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", to.id(t)).Err())
	}
}

func TestAClusterLosesNothingToReshardingOrAFailover(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), startCluster(t)
	if err := open(t, statecache.Options{URL: nodes[0].URL()}).Check(ctx); !problem.Is(err, problem.Conflict) || !strings.Contains(err.Error(), "redis+cluster://") {
		t.Errorf("a cluster under a plain URL gave %v", err)
	}
	config := servertest.Config(t)
	config.RedisURL = strings.Replace(nodes[1].URL(), "redis://", "redis+cluster://", 1)
	config.Resilience.Durability, config.Writes.CheckpointAfter, config.Writes.Debounce = statecache.Replica, 300*time.Millisecond, 50*time.Millisecond
	env := servertest.Run(t, config)

	// Each step is sent until it is acknowledged and never after, and leaves a mark in each of its calls.
	const width, steps = 24, 4
	var acked atomic.Int64
	var stop atomic.Bool
	var sending sync.WaitGroup
	calls := 0
	sending.Go(func() {
		for ; !stop.Load(); calls += width {
			for step, status := range [steps]pb.Status{pb.Status_RINGING, pb.Status_IN_PROGRESS, 0, pb.Status_COMPLETED} {
				req := new(pb.ReportRequest)
				for i := range width {
					req.Reports = append(req.Reports, &pb.Report{CallId: strconv.Itoa(calls + i), Status: status, Numbers: map[string]float64{strconv.Itoa(step): 1}})
				}
				for _, err := env.Ingest.Report(env.As(env.Key), req); err != nil; _, err = env.Ingest.Report(env.As(env.Key), req) {
					if ctx.Err() != nil {
						return
					}
					time.Sleep(20 * time.Millisecond)
				}
				acked.Add(1)
				time.Sleep(10 * time.Millisecond)
			}
		}
	})
	t.Cleanup(sending.Wait)
	flowing := func() {
		t.Helper()
		before := acked.Load()
		testenv.Eventually(t, "reports to be acknowledged", func() bool { return acked.Load() > before+steps })
	}

	flowing()
	moved := 0
	for shard := 0; shard < call.Shards && moved < 3; shard++ {
		if slot := int(nodes[0].client.ClusterKeySlot(ctx, fmt.Sprintf("{%d}", shard)).Val()); slot >= 2*16384/3 {
			moveSlot(t, slot, nodes[2], nodes[0], nodes[1])
			moved++
			flowing()
		}
	}
	// The replica falls behind first, so that an acknowledgement that did not wait for it would be lost.
	must(t, nodes[3].client.ConfigSet(ctx, "masterauth", "wrong").Err())
	must(t, nodes[0].client.Do(ctx, "CLIENT", "KILL", "TYPE", "replica").Err())
	written := func() int {
		n, _ := strconv.Atoi(nodes[0].client.InfoMap(ctx, "replication").Item("Replication", "master_repl_offset"))
		return n
	}
	before := written()
	testenv.Eventually(t, "writes that the replica lacks", func() bool { return written() > before+3000 })
	nodes[0].Kill()
	testenv.Eventually(t, "the failover", func() bool {
		return nodes[3].client.InfoMap(ctx, "replication").Item("Replication", "role") == "master"
	})
	must(t, nodes[0].Start(ctx))
	flowing()
	stop.Store(true)
	sending.Wait()

	db, err := pgx.Connect(ctx, config.PostgresURL)
	must(t, err)
	defer db.Close(context.Background())
	testenv.Eventually(t, "the cache to drain", func() bool {
		backlog, backlogErr := env.Server.Cache.Backlog(ctx, time.Now().AddDate(1, 0, 0))
		gauges, err := env.Server.Cache.Gauges(ctx, "")
		return backlogErr == nil && err == nil && backlog.Calls == 0 && len(gauges) == 0
	})
	var rows, whole int
	must(t, db.QueryRow(ctx, "SELECT count(*), count(*) FILTER (WHERE numbers ?& '{0,1,2,3}') FROM callfold.calls").Scan(&rows, &whole))
	if rows != calls || whole != calls {
		t.Errorf("%d calls gave %d rows, of which %d have every report", calls, rows, whole)
	}
}
