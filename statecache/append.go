package statecache

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// compactBytes is the size past which a log is replaced by its fold, each time it doubles.
const compactBytes = 128 << 10

var (
	buffers = sync.Pool{New: func() any { return new([]byte) }}
	idSeed  = maphash.MakeSeed()
)

// A signal is what some reports mean for their call's schedule. Turns give the zero value.
type signal struct {
	phase pb.Status
	wake  int64
}

// An addition is what one call's log gains.
type addition struct {
	signal
	key     call.Key
	entries []byte
}

// Append adds reports to their calls' logs. When it returns nil they are as durable as Options.Durability says.
// After an error some may have been added, and adding them again changes no call.
func (c *Cache) Append(ctx context.Context, reports []call.Report) error {
	var byShard [call.Shards][]*call.Report
	for i := range reports {
		shard := reports[i].Key.Shard()
		byShard[shard] = append(byShard[shard], &reports[i])
	}
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	// A config that went to its shard a moment ago is left out, until the shard says that it lacks one.
	for _, allConfigs := range [...]bool{false, true} {
		var shards []int
		var invocations []*invocation
		*buf = (*buf)[:0]
		for shard, reports := range byShard {
			if len(reports) > 0 {
				now := reports[0].Received
				configs := c.sentConfigs[shard].usesOf(reports, now, allConfigs)
				shards, invocations = append(shards, shard), append(invocations, c.appending(shard, now, configs, c.additions(reports, buf)))
			}
		}
		run := c.run
		if c.opts.Durability == Replica {
			run = c.runReplicated
		}
		if err := run(ctx, appendScript, invocations); err != nil {
			return err
		}
		for i, in := range invocations {
			if appended, _ := in.reply.Bool(); appended {
				byShard[shards[i]] = nil
			}
		}
	}
	return nil
}

// additions encodes the reports into buf, with those of each call together and in the order received.
func (c *Cache) additions(reports []*call.Report, buf *[]byte) []addition {
	// Sorting numbers is several times quicker than sorting ids. Calls whose hashes are equal may be left
	// mixed, and then only take more commands.
	order := make([]uint64, len(reports))
	for i, r := range reports {
		order[i] = maphash.String(idSeed, r.Key.ID)<<32 | uint64(i)
	}
	slices.Sort(order)
	list := make([]addition, 0, len(reports))
	var start int
	for i, place := range order {
		r := reports[uint32(place)]
		if i == 0 || r.Key != list[len(list)-1].key {
			list, start = append(list, addition{key: r.Key}), len(*buf)
		}
		*buf = r.AppendEntry(*buf)
		a := &list[len(list)-1]
		a.entries = (*buf)[start:]
		if wait, ok := c.opts.Policy.Wake(r); ok {
			wake := score(r.Received.Add(wait))
			a.signal = signal{max(a.phase, r.Msg.Status), min(cmp.Or(a.wake, wake), wake)}
		}
	}
	return list
}

// Recall makes stored calls that have no outcome live and due, whether or not Redis still knows them.
func (c *Cache) Recall(ctx context.Context, phases map[call.Key]pb.Status, now time.Time) error {
	var byShard [call.Shards][]addition
	for key, phase := range phases {
		byShard[key.Shard()] = append(byShard[key.Shard()], addition{signal: signal{phase, score(now)}, key: key})
	}
	var invocations []*invocation
	for shard, additions := range byShard {
		if len(additions) > 0 {
			invocations = append(invocations, c.appending(shard, now, nil, additions))
		}
	}
	return c.run(ctx, appendScript, invocations)
}

// appending returns an invocation of lua/append.lua. Any new log may be a straggler to a call that
// Redis has forgotten, so each is held against its row within the settle time.
func (c *Cache) appending(shard int, now time.Time, configs map[string]configUse, additions []addition) *invocation {
	in := c.invocation(shard, len(additions), now)
	in.args = append(in.args, score(now.Add(c.opts.Policy.Settle)), score(now.Add(c.opts.Policy.Debounce)), compactBytes, len(configs))
	for hash, use := range configs {
		in.args = append(in.args, hash, use.uses, use.json)
	}
	slices.SortFunc(additions, func(a, b addition) int { return cmp.Or(cmp.Compare(a.wake, b.wake), cmp.Compare(a.phase, b.phase)) })
	for len(additions) > 0 {
		s, n := additions[0].signal, 1
		for n < len(additions) && additions[n].signal == s {
			n++
		}
		var wake []byte
		if s.wake != 0 {
			wake = strconv.AppendInt(nil, s.wake, 10)
		}
		in.args = append(in.args, int(s.phase), wake, n)
		for _, a := range additions[:n] {
			in.keys, in.args = append(in.keys, c.shards[shard].log(a.key)), append(in.args, a.entries)
		}
		additions = additions[n:]
	}
	return in
}
