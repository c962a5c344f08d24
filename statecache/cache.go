// Package statecache holds live calls in Redis: a log of reports for each, the time each is next due,
// and every tenant's index and gauges. Redis only appends and schedules; the fold runs in Go.
package statecache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
)

// Options configures a Cache.
type Options struct {
	// URL starts with redis:// or rediss://, or for Redis Cluster with redis+cluster:// or rediss+cluster://.
	URL string
	// Durability is what an acknowledgement rests on. The zero value is AOF.
	Durability Durability
	// Prefix starts every key, so that deployments can share a Redis.
	Prefix string
	Policy call.Policy
	// Marker is how long a finished call is remembered, so that a straggler does not show it as live again.
	Marker time.Duration
}

// Cache is the state cache. It is safe for concurrent use.
type Cache struct {
	opts   Options
	redis  redis.UniversalClient
	shards [call.Shards]shardKeys
	// sentConfigs is by shard.
	sentConfigs [call.Shards]sentConfigs
	// owner names this process in leases.
	owner string
}

// Open returns a Cache without connecting.
func Open(opts Options) (*Cache, error) {
	if strings.ContainsAny(opts.Prefix, "{}") {
		return nil, errors.New("the Redis key prefix cannot hold { or }")
	}
	client, err := newClient(opts.URL)
	if bad, ok := errors.AsType[*url.Error](err); ok {
		err = bad.Err // the rest repeats the URL, password and all
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Redis URL: %w", err)
	}
	c := &Cache{opts: opts, redis: client, owner: rand.Text()}
	for shard := range c.shards {
		c.shards[shard] = newShardKeys(opts.Prefix, shard)
	}
	return c, nil
}

// Close closes the connections.
func (c *Cache) Close() error { return c.redis.Close() }

// Ping reports whether Redis answers: in a cluster, any primary, since the others' shards can still take reports.
func (c *Cache) Ping(ctx context.Context) error {
	var answered atomic.Bool
	err := c.eachPrimary(ctx, func(ctx context.Context, node *redis.Client) error {
		err := node.Ping(ctx).Err()
		answered.CompareAndSwap(false, err == nil)
		return err
	})
	if answered.Load() {
		return nil
	}
	return failure(err)
}

// failure tells a caller what to do about an error from Redis.
func failure(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.IsOOMError(err):
		return &problem.Error{
			Kind: problem.Exhausted, Message: "the state cache is full; try again shortly", RetryAfter: time.Second, Cause: err,
		}
	default:
		return problem.Down("Redis", err)
	}
}
