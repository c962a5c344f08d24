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
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
)

// Options configures a Cache.
type Options struct {
	URL string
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
	// owner names this process in leases.
	owner string
}

// Open returns a Cache without connecting.
func Open(opts Options) (*Cache, error) {
	if strings.ContainsAny(opts.Prefix, "{}") {
		return nil, errors.New("the Redis key prefix cannot hold { or }")
	}
	parsed, err := redis.ParseURL(opts.URL)
	if bad, ok := errors.AsType[*url.Error](err); ok {
		err = bad.Err // the rest repeats the URL, password and all
	}
	if err != nil {
		return nil, fmt.Errorf("reading the Redis URL: %w", err)
	}
	parsed.Protocol = 2 // callfold needs nothing of RESP3, whose push handling costs a system call a command
	parsed.ContextTimeoutEnabled = true
	c := &Cache{opts: opts, redis: redis.NewClient(parsed), owner: rand.Text()}
	for shard := range c.shards {
		c.shards[shard] = newShardKeys(opts.Prefix, shard)
	}
	return c, nil
}

// Close closes the connections.
func (c *Cache) Close() error { return c.redis.Close() }

// Ping reports whether Redis answers.
func (c *Cache) Ping(ctx context.Context) error { return failure(c.redis.Ping(ctx).Err()) }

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
