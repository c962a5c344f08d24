package statecache

import (
	"context"
	"slices"

	"github.com/callfold/callfold/internal/call"
)

// EachPending passes on, in groups, every call of a tenant whose log has held reports since it began, and
// perhaps some twice. Unlike the live index, the due set also has ended calls with late reports.
func (c *Cache) EachPending(ctx context.Context, tenant string, each func([]Entry) error) error {
	for shard := range c.shards {
		for cursor, first := uint64(0), true; first || cursor != 0; first = false {
			pairs, next, err := c.redis.ZScan(ctx, c.shards[shard].due, cursor, "", 256).Result()
			if err != nil {
				return failure(err)
			}
			cursor = next
			var keys []call.Key
			for pair := range slices.Chunk(pairs, 2) {
				if key, _, _ := call.ParseKey(pair[0]); key.Tenant == tenant {
					keys = append(keys, key)
				}
			}
			entries, err := c.Read(ctx, keys)
			if err != nil {
				return err
			}
			if err := each(entries); err != nil {
				return err
			}
		}
	}
	return nil
}
