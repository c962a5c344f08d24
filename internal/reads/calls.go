// Package reads is the read service: calls, from their live log and stored row together, and metrics.
package reads

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

const (
	// maxPage is the most calls in one answer.
	maxPage     = 1000
	defaultPage = 50
)

// Calls implements callfold.v1.CallService.
type Calls struct {
	cache     *statecache.Cache
	store     *records.Store
	finalizer *finalizer.Finalizer
	hub       hub
}

// NewCalls returns the service.
func NewCalls(cache *statecache.Cache, store *records.Store, f *finalizer.Finalizer) *Calls {
	return &Calls{cache: cache, store: store, finalizer: f, hub: hub{cache: cache}}
}

// GetCall returns one call, live or stored.
func (s *Calls) GetCall(ctx context.Context, req *pb.GetCallRequest) (*pb.Call, error) {
	res, err := s.BatchGetCalls(ctx, &pb.BatchGetCallsRequest{Calls: []*pb.CallRef{{CallId: req.CallId, Attempt: req.Attempt, Tenant: req.Tenant}}})
	switch {
	case err != nil:
		return nil, err
	case len(res.Calls) == 0 && req.Attempt != 0:
		return nil, problem.New(problem.NotFound, "there is no attempt %d of call %q", req.Attempt, req.CallId)
	case len(res.Calls) == 0:
		return nil, problem.New(problem.NotFound, "there is no call %q", req.CallId)
	}
	return res.Calls[0], nil
}

// BatchGetCalls returns many calls.
func (s *Calls) BatchGetCalls(ctx context.Context, req *pb.BatchGetCallsRequest) (*pb.BatchGetCallsResponse, error) {
	p, err := auth.Require(ctx, auth.Read)
	if err != nil {
		return nil, err
	}
	keys, err := p.Keys(req.Calls, maxPage)
	if err != nil {
		return nil, err
	}
	if err := s.findLastAttempts(ctx, keys); err != nil {
		return nil, err
	}
	found, err := s.load(ctx, keys, records.Whole)
	if err != nil {
		return nil, err
	}
	res := new(pb.BatchGetCallsResponse)
	for i, r := range found {
		if r == nil {
			res.Missing = append(res.Missing, req.Calls[i])
		} else {
			res.Calls = append(res.Calls, show(p, r.Call()))
		}
	}
	return res, s.addConfigs(ctx, slices.DeleteFunc(found, func(r *call.Record) bool { return r == nil }), res.Calls)
}

// findLastAttempts fills in each attempt that is 0.
func (s *Calls) findLastAttempts(ctx context.Context, keys []call.Key) error {
	if !slices.ContainsFunc(keys, func(k call.Key) bool { return k.Attempt == 0 }) {
		return nil
	}
	live, err := s.cache.Attempts(ctx, keys, 1)
	if err != nil {
		return err
	}
	stored, err := s.store.LastAttempts(ctx, keys)
	if err != nil {
		return err
	}
	for i := range keys {
		if keys[i].Attempt == 0 {
			keys[i].Attempt = slices.Max(append(live[i], stored[i], 1))
		}
	}
	return nil
}

// load returns each call with every acknowledged report folded in, or nil where there is none.
func (s *Calls) load(ctx context.Context, keys []call.Key, detail records.Detail) ([]*call.Record, error) {
	entries, err := s.cache.Read(ctx, keys)
	if err != nil {
		return nil, err
	}
	found, err := s.store.Get(ctx, keys, detail)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		log, err := entries[i].Log()
		if err != nil {
			return nil, fmt.Errorf("call %q: %w", keys[i].ID, err)
		}
		found[i], _ = call.Fold(keys[i], found[i], log)
	}
	return found, nil
}

// addConfigs gives each call the body of its agent config, from Redis or else from PostgreSQL.
func (s *Calls) addConfigs(ctx context.Context, found []*call.Record, calls []*pb.Call) error {
	parsed := map[string]*structpb.Struct{}
	for _, source := range []records.ConfigSource{s.cache.Configs, s.store.Configs} {
		var wanted []*call.Record
		for _, r := range found {
			if hash := r.State.Config(); hash != "" && parsed[hash] == nil {
				wanted = append(wanted, r)
			}
		}
		if len(wanted) == 0 {
			break
		}
		bodies, err := source(ctx, wanted)
		if err != nil {
			return err
		}
		for i, body := range bodies {
			if hash := wanted[i].State.Config(); body != "" && parsed[hash] == nil {
				parsed[hash] = new(structpb.Struct)
				if err := protojson.Unmarshal([]byte(body), parsed[hash]); err != nil {
					return fmt.Errorf("reading agent config %s: %w", hash, err)
				}
			}
		}
	}
	for _, c := range calls {
		c.AgentConfig = parsed[c.AgentConfigHash]
	}
	return nil
}

// show removes from a call what the principal may not see.
func show(p *auth.Principal, c *pb.Call) *pb.Call {
	if !p.Has(auth.Costs) {
		c.Cost, c.Costs, c.Currency = "", nil, ""
	}
	return c
}

// brief removes from a call what a listing leaves out.
func brief(c *pb.Call) *pb.Call {
	c.Turns, c.Events, c.Transcript = nil, nil, ""
	return c
}

// CountLiveCalls returns how many calls are live in each status.
func (s *Calls) CountLiveCalls(ctx context.Context, req *pb.CountLiveCallsRequest) (*pb.CountLiveCallsResponse, error) {
	_, filter, err := authorize(ctx, &pb.CallFilter{Tenant: req.Tenant})
	if err != nil {
		return nil, err
	}
	return s.countLive(ctx, filter.Tenant)
}

func (s *Calls) countLive(ctx context.Context, tenant string) (*pb.CountLiveCallsResponse, error) {
	gauges, err := s.cache.Gauges(ctx, tenant)
	res := &pb.CountLiveCallsResponse{Statuses: map[string]uint32{}, Total: new(uint32)}
	for _, byStatus := range gauges {
		for status, n := range byStatus {
			res.Statuses[status.String()] += n
			*res.Total += n
		}
	}
	return res, err
}

// Freshness returns a time before which every write that was due is counted, and how many calls of the
// tenant, or for "" of all, are live. Call it before reading ClickHouse.
func (s *Calls) Freshness(ctx context.Context, tenant string) (asOf time.Time, live uint32, err error) {
	counts, err := s.countLive(ctx, tenant)
	if err != nil {
		return time.Time{}, 0, err
	}
	asOf, err = s.finalizer.CountedUpTo(ctx)
	return asOf, counts.GetTotal(), err
}

// authorize confines a filter to what the caller may read.
func authorize(ctx context.Context, f *pb.CallFilter) (*auth.Principal, *call.Filter, error) {
	p, err := auth.Require(ctx, auth.Read)
	if err != nil {
		return nil, nil, err
	}
	if _, named := f.GetFields()["currency"]; named {
		if _, err := auth.Require(ctx, auth.Costs); err != nil {
			return nil, nil, err
		}
	}
	tenant, err := p.Within(f.GetTenant())
	if err != nil {
		return nil, nil, err
	}
	filter, err := call.NewFilter(tenant, f)
	return p, filter, err
}
