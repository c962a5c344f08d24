package statecache

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/callfold/callfold/internal/call"
)

const (
	// leaseTime is how long a dead finalizer keeps others off a shard.
	leaseTime = 2 * time.Second
	// claimBytes is where a claim stops taking one shard's logs, which bounds a finalizer's memory.
	claimBytes = 2 << 20
)

// Claim reads up to limit due calls from each of the shards, and says whether any shard may have more.
// It removes nothing: a call stays due until it is settled.
func (c *Cache) Claim(ctx context.Context, shards []int, now time.Time, limit int) (entries []Entry, more bool, err error) {
	invocations := make([]*invocation, len(shards))
	for i, shard := range shards {
		s := &c.shards[shard]
		invocations[i] = &invocation{keys: []string{s.due, s.lease}, args: []any{now.UnixMilli(), limit, c.owner, leaseTime.Milliseconds()}}
	}
	if err := c.run(ctx, claimScript, invocations); err != nil {
		return nil, false, err
	}
	var claimed [][]Entry
	var sizing []*invocation
	for i, claim := range invocations {
		due, err := claim.reply.StringSlice()
		if err != nil {
			return nil, false, fmt.Errorf("reading due calls: %w", err)
		}
		if len(due) == 0 {
			continue
		}
		more = more || len(due) == 2*limit
		list, in := make([]Entry, 0, len(due)/2), &invocation{args: []any{claimBytes}}
		for pair := range slices.Chunk(due, 2) {
			key, _, _ := call.ParseKey(pair[0])
			at, _ := strconv.ParseFloat(pair[1], 64)
			list = append(list, Entry{Key: key, Due: time.UnixMilli(int64(at))})
			in.keys = append(in.keys, c.shards[shards[i]].logPrefix+pair[0])
		}
		claimed, sizing = append(claimed, list), append(sizing, in)
	}
	if err := c.run(ctx, fitScript, sizing); err != nil {
		return nil, false, err
	}
	for i, in := range sizing {
		fit, err := in.reply.Int()
		if err != nil {
			return nil, false, fmt.Errorf("sizing due calls: %w", err)
		}
		entries, more = append(entries, claimed[i][:fit]...), more || fit < len(claimed[i])
	}
	return entries, more, c.fill(ctx, entries)
}

// A Settlement says what has become of an entry.
type Settlement struct {
	Entry *Entry
	Log   *call.Log
	// Decision has been carried out: if it says to write, the row is committed.
	Decision call.Decision
	// Refusal, if set, sets the call aside: its log stays as it is, and it is tried again later.
	Refusal error
}

// Flags of lua/settle.lua.
const (
	flagKeep   = 1
	flagNotify = 2
	flagAside  = 4
)

// Settle removes from each log what its row now holds, and sets when the call is next due. readAt is a
// time before the entries were read. A repeat, or a settlement that has been overtaken, changes nothing.
func (c *Cache) Settle(ctx context.Context, settlements []Settlement, readAt time.Time) error {
	var byShard [call.Shards]*invocation
	buf := make([]byte, 0, 80*len(settlements))
	for i := range settlements {
		s := &settlements[i]
		shard := s.Entry.Key.Shard()
		if byShard[shard] == nil {
			byShard[shard] = c.invocation(shard, 2*len(settlements)/call.Shards, readAt)
			byShard[shard].args = append(byShard[shard].args, c.opts.Marker.Milliseconds(), c.owner)
		}
		meta := len(buf)
		var replacement []byte
		buf, replacement = s.appendMeta(buf)
		wake := len(buf)
		if !s.Decision.Wake.IsZero() {
			buf = strconv.AppendInt(buf, score(s.Decision.Wake), 10)
		}
		in := byShard[shard]
		in.keys = append(in.keys, c.shards[shard].log(s.Entry.Key))
		in.args = append(in.args, buf[meta:wake], buf[wake:], replacement)
	}
	var invocations []*invocation
	for shard, in := range byShard {
		if in != nil {
			in.keys = append(in.keys, c.shards[shard].aside, c.shards[shard].lease)
			invocations = append(invocations, in)
		}
	}
	return c.run(ctx, settleScript, invocations)
}

// appendMeta adds what lua/settle.lua unpacks, followed by the hashes of configs that the log stops using.
func (s *Settlement) appendMeta(b []byte) (meta, replacement []byte) {
	raw, d := s.Entry.raw, s.Decision
	if len(raw) < headerLen {
		raw = string(make([]byte, headerLen))
	}
	b = append(append(b, raw[3:11]...), raw[len(raw)-call.EntryTail:]...)
	b = binary.BigEndian.AppendUint32(b, uint32(len(raw)))
	if s.Refusal != nil {
		return append(b, raw[1], raw[2], flagAside), []byte(s.Refusal.Error())
	}

	phase, row, flags := byte(phaseEnded), byte(rowEnded), byte(0)
	if r := d.Record; r != nil {
		// A call is live until its outcome is stored.
		if status := r.Status(); !call.Final(status) || r.Revision == 0 {
			phase = byte(status)
		}
		if r.Revision == 0 {
			row = rowNone
		} else if !r.Ended() {
			row = rowOpen
		}
		if d.Write && r.TimedOut {
			flags |= flagNotify
		}
	}
	released := s.Log.Configs
	switch {
	case d.Write || d.Wake.IsZero():
	case len(raw) >= compactBytes:
		replacement = s.Log.Compact()
		if kept := slices.Index(released, s.Log.State.Config()); kept >= 0 {
			released = slices.Concat(released[:kept], released[kept+1:])
		}
	default:
		flags, released = flags|flagKeep, nil
	}
	b = append(b, phase, row, flags)
	for _, hash := range released {
		b = append(b, hash...)
	}
	return b, replacement
}

// A Backlog is the work that the finalizers have yet to do.
type Backlog struct {
	Calls int64
	// Since is when the longest overdue call came due, or the time asked about if none has.
	Since time.Time
}

// Backlog returns the calls that are due at the given time.
func (c *Cache) Backlog(ctx context.Context, now time.Time) (Backlog, error) {
	var counts [call.Shards]*redis.IntCmd
	var oldest [call.Shards]*redis.ZSliceCmd
	pipe := c.redis.Pipeline()
	for shard := range c.shards {
		counts[shard] = pipe.ZCount(ctx, c.shards[shard].due, "-inf", strconv.FormatInt(score(now), 10))
		oldest[shard] = pipe.ZRangeWithScores(ctx, c.shards[shard].due, 0, 0)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return Backlog{}, failure(err)
	}
	b := Backlog{Since: now}
	for shard := range c.shards {
		b.Calls += counts[shard].Val()
		for _, first := range oldest[shard].Val() {
			// A score was rounded up, so the call may have come due a millisecond before it.
			if due := time.UnixMilli(int64(first.Score) - 1); due.Before(b.Since) {
				b.Since = due
			}
		}
	}
	return b, nil
}
