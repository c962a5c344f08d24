package statecache

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
)

// An Aside is a call that could not be stored. Its reports stay in its log.
type Aside struct {
	Key call.Key
	// Since is when it first failed, and Reason why it last did.
	Since  time.Time
	Reason string
}

// SetAside lists the calls that are set aside, the oldest first.
func (c *Cache) SetAside(ctx context.Context) ([]Aside, error) {
	var calls []Aside
	for shard := range c.shards {
		fields, err := c.redis.HGetAll(ctx, c.shards[shard].aside).Result()
		if err != nil {
			return nil, failure(err)
		}
		for id, value := range fields {
			key, _, _ := call.ParseKey(id)
			since, reason, _ := strings.Cut(value, " ")
			ms, _ := strconv.ParseInt(since, 10, 64)
			calls = append(calls, Aside{key, time.UnixMilli(ms), reason})
		}
	}
	slices.SortFunc(calls, func(a, b Aside) int {
		return cmp.Or(a.Since.Compare(b.Since), bytes.Compare(a.Key.Append(nil), b.Key.Append(nil)))
	})
	return calls, nil
}

// CountSetAside is the length of SetAside, at a fixed cost.
func (c *Cache) CountSetAside(ctx context.Context) (int64, error) {
	return c.sum(ctx, func(pipe redis.Pipeliner, s *shardKeys) *redis.IntCmd { return pipe.HLen(ctx, s.aside) })
}

// Retry makes calls due at the given time.
func (c *Cache) Retry(ctx context.Context, keys []call.Key, now time.Time) error {
	pipe := c.redis.Pipeline()
	for _, key := range keys {
		pipe.ZAddLT(ctx, c.shards[key.Shard()].due, redis.Z{Score: float64(now.UnixMilli()), Member: key.Append(nil)})
	}
	_, err := pipe.Exec(ctx)
	return failure(err)
}

// Discard drops the reports that wait in the calls' logs, for good. It leaves their rows alone.
func (c *Cache) Discard(ctx context.Context, keys []call.Key, now time.Time) error {
	entries, err := c.Read(ctx, keys)
	if err != nil {
		return err
	}
	settlements := make([]Settlement, len(entries))
	for i := range entries {
		log, err := entries[i].Log()
		if err != nil {
			log = new(call.Log)
		}
		settlements[i] = Settlement{Entry: &entries[i], Log: log}
	}
	return c.Settle(ctx, settlements, now)
}
