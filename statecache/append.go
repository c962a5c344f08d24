package statecache

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// compactBytes is the size past which a log is replaced by its fold, each time it doubles.
const compactBytes = 128 << 10

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Append adds reports to their calls' logs. When it returns nil they are as durable as Options.Durability says.
// After an error some may have been added, and adding them again changes no call.
func (c *Cache) Append(ctx context.Context, reports []call.Report) error {
	if len(reports) == 0 {
		return nil
	}
	var byShard [call.Shards][]*call.Report
	for i := range reports {
		shard := reports[i].Key.Shard()
		byShard[shard] = append(byShard[shard], &reports[i])
	}
	pooled := buffers.Get().(*[]byte)
	buf := (*pooled)[:0]
	var invocations []*invocation
	for shard, reports := range byShard {
		if len(reports) == 0 {
			continue
		}
		in := c.appending(shard, len(reports), reports[0].Received, configUses(reports))
		for _, r := range reports {
			signal := len(buf)
			if wait, ok := c.opts.Policy.Wake(r); ok {
				buf = appendSignal(buf, r.Msg.Status, r.Received.Add(wait))
			}
			entry := len(buf)
			buf = r.AppendEntry(buf)
			in.keys = append(in.keys, c.shards[shard].log(r.Key))
			in.args = append(in.args, buf[signal:entry], buf[entry:])
		}
		invocations = append(invocations, in)
	}
	var err error
	if c.opts.Durability == Replica {
		err = c.runReplicated(ctx, appendScript, invocations)
	} else {
		_, err = c.run(ctx, appendScript, invocations)
	}
	*pooled = buf
	buffers.Put(pooled)
	return err
}

// Recall makes stored calls that have no outcome live and due, whether or not Redis still knows them.
func (c *Cache) Recall(ctx context.Context, phases map[call.Key]pb.Status, now time.Time) error {
	var byShard [call.Shards]*invocation
	for key, phase := range phases {
		shard := key.Shard()
		if byShard[shard] == nil {
			byShard[shard] = c.appending(shard, 0, now, nil)
		}
		in := byShard[shard]
		in.keys = append(in.keys, c.shards[shard].log(key))
		in.args = append(in.args, appendSignal(nil, phase, now), "")
	}
	_, err := c.run(ctx, appendScript, slices.DeleteFunc(byShard[:], func(in *invocation) bool { return in == nil }))
	return err
}

func appendSignal(b []byte, phase pb.Status, wake time.Time) []byte {
	return strconv.AppendInt(append(b, byte(phase)), score(wake), 10)
}

type configUse struct {
	config *call.Config
	uses   int
}

func configUses(reports []*call.Report) map[string]configUse {
	var uses map[string]configUse
	for _, r := range reports {
		if r.Config != nil {
			if uses == nil {
				uses = map[string]configUse{}
			}
			uses[r.Config.Hash] = configUse{r.Config, uses[r.Config.Hash].uses + 1}
		}
	}
	return uses
}

// appending starts an invocation of lua/append.lua. Any new log may be a straggler to a call that
// Redis has forgotten, so each is held against its row within the settle time.
func (c *Cache) appending(shard, calls int, now time.Time, configs map[string]configUse) *invocation {
	in := c.invocation(shard, calls, now)
	in.args = append(in.args, score(now.Add(c.opts.Policy.Settle)), score(now.Add(c.opts.Policy.Debounce)), compactBytes, len(configs))
	for hash, use := range configs {
		in.args = append(in.args, hash, use.uses, use.config.JSON)
	}
	return in
}
