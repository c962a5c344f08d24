package importer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// A batch is one transaction. These bound its memory, and how long live calls wait for its shards.
	batchCalls = 2048
	batchBytes = 4 << 20
	// lanes is how many batches are written at once, each over its own shards.
	lanes = 2
	// abandonedAfter is the age at which an unfinished row is taken for a lost call. It is the longest of the default timeouts.
	abandonedAfter = 72 * time.Hour
)

// An item is one call of a batch.
type item struct {
	key    call.Key
	fields []call.Report
	// timeline is a log of its statuses.
	timeline []byte
	// over is set if the source says that the call is over, whether or not its timeline has an outcome.
	over bool
	// last is the latest time that the source gives.
	last time.Time
}

// fold folds the call's fields into a log of its statuses. A call that was erased where it came from stays so here.
func (it *item) fold(timeline []byte) *call.Record {
	data := append(make([]byte, 0, 1024), timeline...)
	for i := range it.fields {
		data = it.fields[i].AppendEntry(data)
	}
	log, err := call.ReadLog(string(data))
	if err != nil {
		panic("importer: an accepted report does not read back")
	}
	r, _ := call.Fold(it.key, nil, log)
	for i := range it.fields {
		for _, number := range [...]string{it.fields[i].Msg.From, it.fields[i].Msg.To} {
			if call.IsPseudonym(number) {
				r = r.Erase(number, number)
			}
		}
	}
	return r
}

// record returns the call as the source alone has it, or nil if it may still be going on.
func (it *item) record(now time.Time) *call.Record {
	r := it.fold(it.timeline)
	if !call.Final(r.Status()) {
		if !it.over && now.Sub(it.last) < abandonedAfter {
			return nil
		}
		r.TimedOut = true
	}
	return r
}

// merge returns what to store, given the call as the source has it and as it is stored, or nil to store nothing.
func (it *item) merge(own, stored *call.Record) *call.Record {
	switch {
	case stored == nil:
		return own
	case own.TimedOut && !stored.TimedOut:
		return nil // reports have told more than a row that stopped being updated
	}
	next, news := call.Fold(it.key, stored, &call.Log{State: *own.State})
	if !news {
		return nil
	}
	next.TimedOut = own.TimedOut
	if stored.TimedOut || next.Status() != stored.Status() {
		return next
	}
	// A row's times are coarser than those of live reports, and partly inferred. Since the earliest
	// time of each status wins, they would displace the true ones, so only the fields are taken.
	was := stored.Call()
	for i := range it.fields {
		r := &it.fields[i]
		if created := was.CreatedAt.AsTime(); r.At.Before(created) {
			r.At = created
		}
		if was.TalkSeconds != nil && sameSeconds(was.GetTalkSeconds(), r.Msg.GetTalkSeconds()) {
			r.Msg.TalkSeconds = nil
		}
	}
	if next, _ = call.Fold(it.key, stored, &call.Log{State: *it.fold(nil).State}); proto.Equal(next.Call(), was) {
		return nil
	}
	return next
}

// A batch holds calls of one lane, each once.
type batch struct {
	lane  int
	items []*item
	index map[call.Key]*item
	bytes int
	// sum names the rows that it was made from.
	sum uint64
}

func (b *batch) add(d *draft, fields []call.Report, timeline []byte) {
	key := fields[0].Key
	it := b.index[key]
	if it == nil {
		it = &item{key: key, fields: fields, timeline: timeline}
		b.items = append(b.items, it)
		b.index[key] = it
	} else {
		it.fields, it.timeline = append(it.fields, fields...), append(it.timeline, timeline...)
		b.bytes += 1 << 10 // so that one call's many rows fill a batch too
	}
	it.over = it.over || call.Final(d.status)
	it.last = latest(it.last, d.last(), d.updated)
	for _, r := range fields {
		b.bytes += r.Msg.SizeVT()
	}
	b.sum = b.sum*1099511628211 + d.sum
}

// batches reads up to limit rows, or all if that is 0. It passes bad ones to onBad, and the rest in batches to emit.
func (s *Source) batches(ctx context.Context, now time.Time, limit int, onBad func(*BadRow), emit func(*batch) error) error {
	var open [lanes]*batch
	a := acceptor{now: now}
	for rows := 0; limit == 0 || rows < limit; rows++ {
		d, err := s.next()
		if errors.Is(err, io.EOF) {
			break
		}
		var fields []call.Report
		var timeline []byte
		if err == nil {
			if fields, timeline, err = a.reports(d, cmp.Or(s.opts.Tenant, d.tenant, DefaultTenant)); err != nil {
				err = fault(s.unit, d.line, err)
			}
		}
		if bad, ok := errors.AsType[*BadRow](err); ok && ctx.Err() == nil {
			onBad(bad)
			continue
		} else if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		s.Read.Add(1)
		lane := fields[0].Key.Shard() % lanes
		if open[lane] == nil {
			open[lane] = &batch{lane: lane, index: make(map[call.Key]*item, batchCalls)}
		}
		b := open[lane]
		if b.add(d, fields, timeline); len(b.items) >= batchCalls || b.bytes >= batchBytes {
			if open[lane], err = nil, emit(b); err != nil {
				return err
			}
		}
	}
	for _, b := range open {
		if b != nil {
			if err := emit(b); err != nil {
				return err
			}
		}
	}
	return nil
}

// Preview returns the calls that the first rows would give, by start, and how many of them are left out as unfinished.
func (s *Source) Preview(ctx context.Context, rows int, onBad func(*BadRow)) (calls []*pb.Call, unfinished int, err error) {
	now := time.Now()
	err = s.batches(ctx, now, rows, onBad, func(b *batch) error {
		for _, it := range b.items {
			if r := it.record(now); r != nil {
				calls = append(calls, r.Call())
			} else {
				unfinished++
			}
		}
		return nil
	})
	slices.SortFunc(calls, func(a, b *pb.Call) int {
		return cmp.Or(a.StartedAt.AsTime().Compare(b.StartedAt.AsTime()), cmp.Compare(a.CallId, b.CallId), cmp.Compare(a.Attempt, b.Attempt))
	})
	return calls, unfinished, err
}
