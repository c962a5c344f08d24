package statecache

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/callfold/callfold/internal/problem"
)

// Check refuses, with a problem.Conflict, a Redis that could lose an acknowledged report.
func (c *Cache) Check(ctx context.Context) error {
	info := c.redis.InfoMap(ctx, "memory", "persistence")
	if err := info.Err(); err != nil {
		return failure(err)
	}
	refuse := func(found, cure string) error {
		return problem.New(problem.Conflict, "Redis could lose acknowledged reports: it has %s; set %s", found, cure)
	}
	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" {
		return refuse(fmt.Sprintf("maxmemory-policy %s", policy), "maxmemory-policy noeviction")
	}
	if info.Item("Persistence", "aof_enabled") != "1" {
		return refuse("no append-only file", "appendonly yes and appendfsync always")
	}
	config, err := c.redis.ConfigGet(ctx, "appendfsync").Result()
	if err != nil {
		slog.Warn("could not check that Redis has appendfsync always", "error", err)
	} else if sync := config["appendfsync"]; sync != "always" {
		return refuse("appendfsync "+sync, "appendfsync always")
	}
	return nil
}
