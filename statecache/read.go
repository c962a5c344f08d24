package statecache

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
)

// An Entry is what Redis held of one call at one instant.
type Entry struct {
	Key call.Key
	// Due is when the call came due, if it was claimed.
	Due time.Time
	raw string
}

// Exists reports whether Redis knew the call at all.
func (e *Entry) Exists() bool { return e.raw != "" }

// Live reports whether the call is in the live index.
func (e *Entry) Live() bool { return len(e.raw) >= headerLen && e.raw[1] != phaseEnded }

// Pending reports whether the log holds any report.
func (e *Entry) Pending() bool { return len(e.raw) > headerLen }

// HasRow reports whether the call is known to have a row. One that is not may still have one.
func (e *Entry) HasRow() bool {
	return len(e.raw) >= headerLen && e.raw[2] != rowNone && e.raw[2] != rowUnknown
}

// Log folds the reports that are not yet in the call's row.
func (e *Entry) Log() (*call.Log, error) {
	if !e.Exists() {
		return new(call.Log), nil
	}
	if len(e.raw) < headerLen || e.raw[0] != logVersion {
		return nil, call.ErrCorrupt
	}
	return call.ReadLog(e.raw[headerLen:])
}

// Read returns an entry for each key. Read the calls' rows afterwards, not before: a report leaves
// Redis only once it is in its row, so the other order can miss it in both.
func (c *Cache) Read(ctx context.Context, keys []call.Key) ([]Entry, error) {
	entries := make([]Entry, len(keys))
	for i, key := range keys {
		entries[i].Key = key
	}
	return entries, c.fill(ctx, entries)
}

func (c *Cache) fill(ctx context.Context, entries []Entry) error {
	var names [call.Shards][]string
	var places [call.Shards][]*Entry
	for i := range entries {
		shard := entries[i].Key.Shard()
		names[shard] = append(names[shard], c.shards[shard].log(entries[i].Key))
		places[shard] = append(places[shard], &entries[i])
	}
	var replies [call.Shards]*redis.SliceCmd
	pipe := c.redis.Pipeline()
	for shard := range names {
		if len(names[shard]) > 0 {
			replies[shard] = pipe.MGet(ctx, names[shard]...)
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return failure(err)
	}
	for shard := range places {
		for i, e := range places[shard] {
			e.raw, _ = replies[shard].Val()[i].(string)
		}
	}
	return nil
}

// Configs returns the JSON of each record's agent config, or "" where Redis no longer has it because
// it has been stored.
func (c *Cache) Configs(ctx context.Context, records []*call.Record) ([]string, error) {
	replies := make([]*redis.StringCmd, len(records))
	pipe := c.redis.Pipeline()
	for i, r := range records {
		replies[i] = pipe.HGet(ctx, c.shards[r.Key.Shard()].configs, r.State.Config())
	}
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, failure(err)
	}
	configs := make([]string, len(records))
	for i, reply := range replies {
		if err := reply.Err(); err != nil && !errors.Is(err, redis.Nil) {
			return nil, failure(err)
		}
		configs[i] = reply.Val()
	}
	return configs, nil
}

// Attempts returns, for each key's tenant and id, the attempts above 1 that are live, the last first.
// It returns at most limit for each.
func (c *Cache) Attempts(ctx context.Context, keys []call.Key, limit int) ([][]uint32, error) {
	replies := make([]*redis.StringSliceCmd, len(keys))
	pipe := c.redis.Pipeline()
	for i, key := range keys {
		id := key.Tenant + "\x00" + key.ID
		replies[i] = pipe.ZRevRangeByLex(ctx, c.shards[key.Shard()].attempts,
			&redis.ZRangeBy{Min: "[" + id + "\x00", Max: "(" + id + "\x01", Count: int64(limit)})
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, failure(err)
	}
	attempts := make([][]uint32, len(keys))
	for i, reply := range replies {
		for _, id := range reply.Val() {
			attempts[i] = append(attempts[i], binary.BigEndian.Uint32([]byte(id[len(id)-4:])))
		}
	}
	return attempts, nil
}
