package inspect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/callfold/callfold/statecache"
)

const (
	inRedis = "Run this in redis-cli, and make the same change in redis.conf or the service's parameters."
	// fullShare leaves time to act before the state cache begins to refuse new calls.
	fullShare = 0.8
)

func (d *Doctor) examineRedis(ctx context.Context, r *Report) error {
	nodes, err := d.Redis.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		r.Version = node.Facts["redis_version"]
		r.requireVersion(node.Addr, 7)
		r.checkRole(node)
		r.checkMemory(node)
		r.checkDurability(node, d.Durability)
	}
	if slices.ContainsFunc(nodes, func(n statecache.Node) bool { return n.WrongScheme }) {
		return nil // its keys may be on any node
	}
	refusal, err := d.Redis.Refusal(ctx)
	if refusal != "" {
		r.add(Problem, "privileges", "", "callfold's user is refused: "+refusal,
			"Run this in redis-cli as an administrator, with that user's name for USER.",
			fmt.Sprintf("ACL SETUSER USER %q %q +@all -@dangerous +info +config|get", "~"+d.RedisPrefix+"*", "&"+d.RedisPrefix+"*"))
	}
	return err
}

// requireVersion compares the report's version with the oldest that callfold works with.
func (r *Report) requireVersion(subject string, oldest ...int) {
	var version []int
	for part := range strings.SplitSeq(r.Version, ".") {
		n, _ := strconv.Atoi(part)
		version = append(version, n)
	}
	wanted := strings.ReplaceAll(strings.Trim(fmt.Sprint(oldest), "[]"), " ", ".")
	if r.Version == "" {
		r.add(Warning, "version", subject, "It does not say its version.", "See that it is "+wanted+" or later.")
	} else if slices.Compare(version, oldest) < 0 {
		r.add(Problem, "version", subject, "Version "+r.Version+" is too old.", "Upgrade to "+wanted+" or later.")
	}
}

func (r *Report) checkRole(node statecache.Node) {
	if node.WrongScheme {
		r.add(Problem, "role", node.Addr, "It is part of a cluster.", "Start CALLFOLD_REDIS_URL with redis+cluster:// or rediss+cluster://.")
	}
	if node.Facts["role"] == "slave" {
		r.add(Problem, "role", node.Addr, "It is a replica.", "Name its primary in CALLFOLD_REDIS_URL.")
	}
}

func (r *Report) checkMemory(node statecache.Node) {
	const keepAll = "CONFIG SET maxmemory-policy noeviction"
	switch policy := node.Facts["maxmemory_policy"]; policy {
	case "noeviction":
	case "":
		r.add(Warning, "eviction", node.Addr, "It does not say whether it evicts keys.", inRedis, keepAll)
	default:
		r.add(Problem, "eviction", node.Addr, "maxmemory-policy is "+policy+", so live calls are dropped when memory runs short.", inRedis, keepAll)
	}
	used, _ := strconv.ParseInt(node.Facts["used_memory"], 10, 64)
	limit, _ := strconv.ParseInt(node.Facts["maxmemory"], 10, 64)
	if limit > 0 && float64(used) > fullShare*float64(limit) {
		r.add(Warning, "memory", node.Addr, fmt.Sprintf("It uses %s of its %s, and new calls are refused near the limit.", Size(float64(used)), Size(float64(limit))),
			"See that a server is running and can reach PostgreSQL. If so, and the machine has the room, raise the limit in redis-cli.",
			fmt.Sprint("CONFIG SET maxmemory ", 2*max(used, limit)))
	}
}

func (r *Report) checkDurability(node statecache.Node, durability statecache.Durability) {
	switch durability {
	case statecache.Managed:
		r.add(Note, "durability", node.Addr, "With --durability managed, nothing here shows that writes are durable.",
			"See that the service promises to store each write before it replies.")
		return
	case statecache.Replica:
		if node.Facts["connected_slaves"] == "0" {
			r.add(Problem, "durability", node.Addr, "It has no replica, so with --durability replica every report is refused.",
				"Run this in redis-cli on a second Redis.", "REPLICAOF "+strings.Replace(node.Addr, ":"+node.Facts["tcp_port"], " "+node.Facts["tcp_port"], 1))
		}
		return
	}
	if node.Facts["aof_enabled"] != "1" {
		r.add(Problem, "durability", node.Addr, "It keeps no append-only file, so a restart loses acknowledged reports.",
			inRedis+" If it cannot keep one, serve with --durability replica or managed.", "CONFIG SET appendonly yes")
	} else if node.Facts["aof_last_write_status"] == "err" {
		r.add(Problem, "durability", node.Addr, "It cannot write its append-only file.", "Free space on its disk, and read its log.")
	}
	for _, want := range [][2]string{{"appendfsync", "always"}, {"no-appendfsync-on-rewrite", "no"}} {
		fix := "CONFIG SET " + want[0] + " " + want[1]
		switch found := node.Facts[want[0]]; found {
		case want[1]:
		case "":
			r.add(Warning, "durability", node.Addr, want[0]+" could not be checked, since CONFIG is refused.", inRedis, fix)
		default:
			r.add(Problem, "durability", node.Addr, want[0]+" is "+found+", so a crash can lose acknowledged reports.", inRedis, fix)
		}
	}
}
