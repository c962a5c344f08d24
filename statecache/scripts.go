package statecache

import (
	"context"
	_ "embed"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	//go:embed lua/common.lua
	commonLua string
	//go:embed lua/append.lua
	appendLua string
	//go:embed lua/settle.lua
	settleLua string
	//go:embed lua/claim.lua
	claimLua string
	//go:embed lua/fit.lua
	fitLua string
)

// With a #! line, a full Redis refuses a script before it starts, never halfway. Those that drain must run anyway.
var (
	appendScript = newScript("#!lua\n" + commonLua + appendLua)
	settleScript = newScript("#!lua flags=allow-oom\n" + commonLua + settleLua)
	claimScript  = newScript("#!lua flags=allow-oom\n" + claimLua)
	fitScript    = newScript("#!lua flags=no-writes\n" + fitLua)
)

type script struct{ source, hash string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

// An invocation is a script's keys and arguments for one shard.
type invocation struct {
	keys []string
	args []any
	// reply is set once it has run.
	reply *redis.Cmd
}

// invocation starts one with what lua/common.lua takes.
func (c *Cache) invocation(shard, calls int, now time.Time) *invocation {
	s := &c.shards[shard]
	fresh := binary.BigEndian.AppendUint64(make([]byte, 0, 16), rand.Uint64())
	// Inverted, the newest call sorts first in the live index.
	fresh = binary.BigEndian.AppendUint64(fresh, ^uint64(now.UnixMicro()))
	return &invocation{
		keys: append(make([]string, 0, 7+calls), s.due, s.live, s.gauges, s.attempts, s.configs, s.configUses),
		args: append(make([]any, 0, 12+3*calls), fresh, len(s.logPrefix)+1, watchChannel(c.opts.Prefix), now.UnixMilli()),
	}
}

// run sends the invocations in one round trip. Any of them may run twice,
// since go-redis resends after a timeout.
func (c *Cache) run(ctx context.Context, s script, invocations []*invocation) error {
	pipe := c.redis.Pipeline()
	for _, in := range invocations {
		in.reply = pipe.EvalSha(ctx, s.hash, in.keys, in.args...)
	}
	if _, err := pipe.Exec(ctx); err == nil {
		return nil
	}
	// A pipeline has no fallback of its own for a Redis that has not seen the script.
	for _, in := range invocations {
		if err := in.reply.Err(); redis.HasErrorPrefix(err, "NOSCRIPT") {
			in.reply = pipe.Eval(ctx, s.source, in.keys, in.args...)
		} else if err != nil {
			return failure(err)
		}
	}
	_, err := pipe.Exec(ctx)
	return failure(err)
}
