package statecache

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A LiveCall is one call in the live index.
type LiveCall struct {
	Key call.Key
	// Cursor resumes a listing after this call.
	Cursor string
}

// ListLive returns live calls after a cursor: one tenant's or, for "", everyone's, by tenant and then
// newest first. It reads up to perShard from each shard, and says whether more may follow.
func (c *Cache) ListLive(ctx context.Context, tenant, after string, perShard int) (calls []LiveCall, more bool, err error) {
	span := redis.ZRangeArgs{Start: "(" + after, Stop: "+", ByLex: true, Count: int64(perShard)}
	if tenant != "" {
		span.Start, span.Stop = "("+max(after, tenant+"\x00"), "("+tenant+"\x01"
	}
	var replies [call.Shards]*redis.StringSliceCmd
	pipe := c.redis.Pipeline()
	for shard := range c.shards {
		span.Key = c.shards[shard].live
		replies[shard] = pipe.ZRangeArgs(ctx, span)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, false, failure(err)
	}
	// Past the end of a shard that has more, the merged order would have gaps.
	var members []string
	var end string
	for _, reply := range replies {
		page := reply.Val()
		members = append(members, page...)
		if len(page) == perShard && (!more || page[perShard-1] < end) {
			end, more = page[perShard-1], true
		}
	}
	slices.Sort(members)
	for _, member := range members {
		if more && member > end {
			break
		}
		cut := strings.IndexByte(member, 0) + 1
		key, _, _ := call.ParseKey(member[:cut] + member[cut+8:])
		calls = append(calls, LiveCall{key, member})
	}
	return calls, more, nil
}

// Gauges returns live calls by tenant and furthest reported status, for one tenant or, for "", all.
func (c *Cache) Gauges(ctx context.Context, tenant string) (map[string]map[pb.Status]uint32, error) {
	replies, err := c.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for shard := range c.shards {
			if tenant == "" {
				pipe.HGetAll(ctx, c.shards[shard].gauges)
			} else {
				pipe.HMGet(ctx, c.shards[shard].gauges, tenant)
			}
		}
		return nil
	})
	if err != nil {
		return nil, failure(err)
	}
	gauges := map[string]map[pb.Status]uint32{}
	add := func(tenant, counts string) {
		for phase := pb.Status_QUEUED; len(counts) >= 8; phase, counts = phase+1, counts[8:] {
			if n := int64(binary.BigEndian.Uint64([]byte(counts[:8]))); n > 0 {
				if gauges[tenant] == nil {
					gauges[tenant] = map[pb.Status]uint32{}
				}
				gauges[tenant][phase] += uint32(n)
			}
		}
	}
	for _, reply := range replies {
		switch reply := reply.(type) {
		case *redis.MapStringStringCmd:
			for tenant, counts := range reply.Val() {
				add(tenant, counts)
			}
		case *redis.SliceCmd:
			counts, _ := reply.Val()[0].(string)
			add(tenant, counts)
		}
	}
	return gauges, nil
}

// CountLive returns how many calls are live, over all tenants.
func (c *Cache) CountLive(ctx context.Context) (int64, error) {
	return c.sum(ctx, func(pipe redis.Pipeliner, s *shardKeys) *redis.IntCmd { return pipe.ZCard(ctx, s.live) })
}

func (c *Cache) sum(ctx context.Context, count func(redis.Pipeliner, *shardKeys) *redis.IntCmd) (total int64, err error) {
	var counts [call.Shards]*redis.IntCmd
	pipe := c.redis.Pipeline()
	for shard := range c.shards {
		counts[shard] = count(pipe, &c.shards[shard])
	}
	_, err = pipe.Exec(ctx)
	for _, n := range counts {
		total += n.Val()
	}
	return total, failure(err)
}

// Known reports for each key whether Redis has its call, live or lately finished.
func (c *Cache) Known(ctx context.Context, keys []call.Key) ([]bool, error) {
	replies := make([]*redis.IntCmd, len(keys))
	pipe := c.redis.Pipeline()
	for i, key := range keys {
		replies[i] = pipe.Exists(ctx, c.shards[key.Shard()].log(key))
	}
	_, err := pipe.Exec(ctx)
	known := make([]bool, len(keys))
	for i, reply := range replies {
		known[i] = reply.Val() == 1
	}
	return known, failure(err)
}
