package statecache

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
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

// A Risk is something about a Redis that bears on whether it keeps what it has acknowledged.
type Risk struct {
	Grade Grade
	// Topic is role, eviction or durability.
	Topic string
	// Found and Cure are clauses, and Command is the cure for redis-cli, if one command makes it.
	Found, Cure, Command string
}

// A Grade says what a Risk means for a server.
type Grade int

const (
	// Unchecked is a setting that Redis hides.
	Unchecked Grade = iota
	// Failing makes reports fail and loses none. It can pass, as after a failover, so a server may start.
	Failing
	// Unsafe could lose acknowledged reports.
	Unsafe
)

// Risks holds the node against what a server with this durability needs.
func (n Node) Risks(durability Durability) (risks []Risk) {
	require := func(topic, setting, found, want, harm string) {
		cure, command := "set "+setting+" "+want, "CONFIG SET "+setting+" "+want
		if found == "" {
			risks = append(risks, Risk{Unchecked, topic, "its " + setting + " could not be checked", cure, command})
		} else if found != want {
			risks = append(risks, Risk{Unsafe, topic, "it has " + setting + " " + found + ", so " + harm, cure, command})
		}
	}
	if n.WrongScheme {
		risks = append(risks, Risk{Unsafe, "role", "it is part of a cluster", "start its URL with redis+cluster:// or rediss+cluster://", ""})
	}
	if n.Facts["role"] == "slave" {
		risks = append(risks, Risk{Unsafe, "role", "it is a replica", "name its primary", ""})
	}
	require("eviction", "maxmemory-policy", n.Facts["maxmemory_policy"], "noeviction", "it drops live calls when memory runs short")
	switch durability {
	case Managed:
	case Replica:
		if n.Facts["connected_slaves"] == "0" {
			port := n.Facts["tcp_port"]
			risks = append(risks, Risk{
				Failing, "durability", "it has no replica, so with --durability replica every report is refused",
				"make a second Redis its replica", "REPLICAOF " + strings.Replace(n.Addr, ":"+port, " "+port, 1),
			})
		}
	default:
		if n.Facts["aof_enabled"] != "1" {
			risks = append(risks, Risk{
				Unsafe, "durability", "it keeps no append-only file, so a restart loses acknowledged reports",
				"set appendonly yes and appendfsync always, or choose --durability replica or managed", "CONFIG SET appendonly yes",
			})
		} else if n.Facts["aof_last_write_status"] == "err" {
			risks = append(risks, Risk{Failing, "durability", "it cannot write its append-only file", "free space on its disk, and read its log", ""})
		}
		for _, s := range syncSettings {
			require("durability", s.name, n.Facts[s.name], s.want, "a crash can lose acknowledged reports")
		}
	}
	return risks
}

// syncSettings make Redis sync its append-only file before each reply.
var syncSettings = []struct{ name, want string }{{"appendfsync", "always"}, {"no-appendfsync-on-rewrite", "no"}}

// Check refuses, with a problem.Conflict, a Redis that could lose an acknowledged report.
func (c *Cache) Check(ctx context.Context) error {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		for _, risk := range node.Risks(c.opts.Durability) {
			if risk.Grade == Unsafe {
				return problem.New(problem.Conflict, "Redis at %s cannot be used: %s; %s", node.Addr, risk.Found, risk.Cure)
			}
			slog.Warn("Redis may need attention: "+risk.Found+"; "+risk.Cure, "addr", node.Addr)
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
