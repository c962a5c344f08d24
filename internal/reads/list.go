package reads

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

const (
	// liveScan is how many live calls one page looks at. Only their tenant is indexed, so a rare
	// match among a large campaign gives short pages rather than a slow one.
	liveScan = 50_000
	// liveChunk is the most calls read from one shard at once.
	liveChunk = 256
)

// A listing is one page being gathered.
type listing struct {
	*Calls
	filter *call.Filter
	size   int
	calls  []*pb.Call
}

// ListCalls returns a page of live calls, stored ones, or the first and then the second.
func (s *Calls) ListCalls(ctx context.Context, req *pb.ListCallsRequest) (*pb.ListCallsResponse, error) {
	p, filter, err := authorize(ctx, req.Filter)
	if err != nil {
		return nil, err
	}
	l := listing{Calls: s, filter: filter}
	if l.size, err = pageSize(req.PageSize); err != nil {
		return nil, err
	}
	kind, place := byte(tokenLive), ""
	if req.Set == pb.CallSet_STORED {
		kind = tokenStored
	}
	if req.PageToken != "" {
		if kind, place, err = decodeToken("page_token", req.PageToken); err != nil {
			return nil, err
		}
	}

	var next string
	switch kind {
	case tokenLive:
		if next, err = l.live(ctx, place); err == nil && next == "" && req.Set != pb.CallSet_LIVE {
			next, err = l.stored(ctx, "", true)
		}
	case tokenStored:
		next, err = l.stored(ctx, place, req.Set != pb.CallSet_STORED)
	default:
		err = badToken("page_token")
	}
	for _, c := range l.calls {
		show(p, brief(c))
	}
	return &pb.ListCallsResponse{Calls: l.calls, NextPageToken: next}, err
}

// live adds live calls after the cursor, and returns the next page's token if it stopped short of the last.
func (l *listing) live(ctx context.Context, cursor string) (string, error) {
	if l.filter.Tenant != "" && l.filter.CallId != "" {
		return l.liveAttempts(ctx, cursor)
	}
	for seen, chunk := 0, min(l.size/8+2, liveChunk); seen < liveScan; chunk = min(2*chunk, liveChunk) {
		candidates, more, err := l.cache.ListLive(ctx, l.filter.Tenant, cursor, chunk)
		if err != nil || len(candidates) == 0 {
			return "", err
		}
		seen, cursor = seen+len(candidates), candidates[len(candidates)-1].Cursor
		if next, err := l.addLive(ctx, candidates); next != "" || err != nil || !more {
			return next, err
		}
	}
	return encodeToken(tokenLive, cursor), nil
}

// liveAttempts is live for one call id, which needs no scan.
func (l *listing) liveAttempts(ctx context.Context, cursor string) (string, error) {
	key := call.Key{Tenant: l.filter.Tenant, ID: l.filter.CallId}
	attempts, err := l.cache.Attempts(ctx, []call.Key{key}, call.MaxAttempt)
	if err != nil {
		return "", err
	}
	var candidates []statecache.LiveCall
	for _, key.Attempt = range append(attempts[0], 1) {
		if place := fmt.Sprintf("%07d", key.Attempt); cursor == "" || place < cursor {
			candidates = append(candidates, statecache.LiveCall{Key: key, Cursor: place})
		}
	}
	return l.addLive(ctx, candidates)
}

// addLive adds the candidates that match, and returns a token if they fill the page.
func (l *listing) addLive(ctx context.Context, candidates []statecache.LiveCall) (string, error) {
	candidates = slices.DeleteFunc(candidates, func(c statecache.LiveCall) bool { return !l.filter.Covers(c.Key) })
	keys := make([]call.Key, len(candidates))
	for i, c := range candidates {
		keys[i] = c.Key
	}
	entries, err := l.cache.Read(ctx, keys)
	if err != nil {
		return "", err
	}
	// PostgreSQL is asked only about calls that match by their log, or whose row may make them match.
	var logs []*call.Log
	var cursors []string
	keys = keys[:0]
	for i := range entries {
		e := &entries[i]
		log, err := e.Log()
		if err != nil {
			return "", fmt.Errorf("call %q: %w", e.Key.ID, err)
		}
		if r, _ := call.Fold(e.Key, nil, log); e.Live() && (e.HasRow() || r == nil || l.filter.Matches(r.Call())) {
			keys, logs, cursors = append(keys, e.Key), append(logs, log), append(cursors, candidates[i].Cursor)
		}
	}
	rows, err := l.store.Get(ctx, keys, records.Brief)
	if err != nil {
		return "", err
	}
	for i, stored := range rows {
		// A call whose outcome is stored is not live, whatever straggler has reached Redis.
		r, _ := call.Fold(keys[i], stored, logs[i])
		if r == nil || (stored != nil && call.Final(stored.Status())) {
			continue
		}
		if c := r.Call(); l.filter.Matches(c) {
			if l.calls = append(l.calls, c); len(l.calls) == l.size {
				return encodeToken(tokenLive, cursors[i]), nil
			}
		}
	}
	return "", nil
}

// stored fills the page with stored calls after the place, and returns the next page's token.
func (l *listing) stored(ctx context.Context, place string, skipLive bool) (string, error) {
	var after *records.Position
	if place != "" {
		at, key, err := decodePlace("page_token", place)
		if err != nil {
			return "", err
		}
		after = &records.Position{StartedAt: time.UnixMicro(at), Key: key}
	}
	room := l.size - len(l.calls)
	rows, stopped, err := l.store.Scan(ctx, l.filter, after, records.Brief, room+1)
	if err != nil {
		return "", err
	}
	if len(rows) > room {
		rows = rows[:room]
		stopped = &records.Position{StartedAt: rows[room-1].Call().StartedAt.AsTime(), Key: rows[room-1].Key}
	}
	var next string
	if stopped != nil {
		next = encodeToken(tokenStored, encodePlace(stopped.StartedAt.UnixMicro(), stopped.Key))
	}
	var open []call.Key
	for _, r := range rows {
		if skipLive && !call.Final(r.Status()) {
			open = append(open, r.Key)
		}
	}
	entries, err := l.cache.Read(ctx, open)
	listed := map[call.Key]bool{}
	for i := range entries {
		listed[entries[i].Key] = entries[i].Live()
	}
	for _, r := range rows {
		if !listed[r.Key] {
			l.calls = append(l.calls, r.Call())
		}
	}
	return next, err
}
