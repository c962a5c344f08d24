package statecache

import (
	"context"
	"log/slog"
	"strconv"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/problem"
)

// Durability says what the acknowledgement of a report rests on.
type Durability string

const (
	// AOF rests on Redis syncing its append-only file before it replies.
	AOF Durability = "aof"
	// Replica rests on a replica having the report too.
	Replica Durability = "replica"
	// Managed rests on the service making each write durable by itself.
	Managed Durability = "managed"
)

// Check refuses, with a problem.Conflict, a Redis that could lose an acknowledged report.
func (c *Cache) Check(ctx context.Context) error {
	return c.eachPrimary(ctx, c.checkNode)
}

func (c *Cache) checkNode(ctx context.Context, node *redis.Client) error {
	info := node.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return failure(err)
	}
	refuse := func(found, cure string) error {
		return problem.New(problem.Conflict, "Redis at %s could lose acknowledged reports: it has %s; %s", node.Options().Addr, found, cure)
	}
	if _, cluster := c.redis.(*redis.ClusterClient); !cluster && info.Item("Cluster", "cluster_enabled") == "1" {
		return problem.New(problem.Conflict, "this Redis is a cluster; start its URL with redis+cluster:// or rediss+cluster://")
	}
	if info.Item("Replication", "role") == "slave" {
		return problem.New(problem.Conflict, "Redis at %s is a replica; name its primary", node.Options().Addr)
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy == "" {
		slog.Warn("could not check that Redis has maxmemory-policy noeviction: INFO does not say")
	} else if policy != "noeviction" {
		return refuse("maxmemory-policy "+policy, "set maxmemory-policy noeviction")
	}
	switch c.opts.Durability {
	case Managed:
		return nil
	case Replica:
		// Not a refusal: after a failover a primary is alone for a while, and a server must be able to start then.
		if info.Item("Replication", "connected_slaves") == "0" {
			slog.Warn("Redis has no replica, so reports will be refused until it has one", "addr", node.Options().Addr)
		}
		return nil
	}
	if info.Item("Persistence", "aof_enabled") != "1" {
		return refuse("no append-only file", "set appendonly yes and appendfsync always, or choose --durability replica or managed")
	}
	for _, want := range [][2]string{{"appendfsync", "always"}, {"no-appendfsync-on-rewrite", "no"}} {
		name, value := want[0], want[1]
		config, err := node.ConfigGet(ctx, name).Result()
		if found := config[name]; err != nil || found == "" {
			slog.Warn("could not check that Redis has "+name+" "+value, "error", err)
		} else if found != value {
			return refuse(name+" "+found, "set "+name+" "+value)
		}
	}
	return nil
}

// crowdedShare is the share of maxmemory past which the rest is kept for calls that are already live.
// Without that room, a Redis full of live calls could not take the outcomes that would empty it.
const crowdedShare = 0.9

// Crowded reports whether any primary is near its memory limit.
func (c *Cache) Crowded(ctx context.Context) (bool, error) {
	share, err := c.Fullness(ctx)
	return share > crowdedShare, err
}

// Fullness returns the share of its memory limit that the fullest primary uses, or 0 if none has a limit.
func (c *Cache) Fullness(ctx context.Context) (share float64, _ error) {
	var mu sync.Mutex
	err := c.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		info := node.InfoMap(ctx, "memory")
		bytes := func(name string) float64 {
			n, _ := strconv.ParseFloat(info.Item("Memory", name), 64)
			return n
		}
		mu.Lock()
		defer mu.Unlock()
		if limit := bytes("maxmemory"); limit > 0 {
			share = max(share, (bytes("used_memory")-bytes("mem_not_counted_for_evict"))/limit)
		}
		return info.Err()
	})
	return share, failure(err)
}
