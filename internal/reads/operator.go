package reads

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/ingest"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

// Operator implements callfold.v1.OperatorService.
type Operator struct {
	Cache *statecache.Cache
	Store *records.Store
	// Reports and Writes count from Started.
	Reports *ingest.Stats
	Writes  *finalizer.Stats
	Started time.Time
	Now     func() time.Time
}

// WhoAmI describes the key that asks.
func (*Operator) WhoAmI(ctx context.Context, _ *pb.WhoAmIRequest) (*pb.WhoAmIResponse, error) {
	p, err := auth.Holder(ctx)
	if err != nil {
		return nil, err
	}
	res := &pb.WhoAmIResponse{KeyId: p.KeyID, Tenant: p.Tenant, Platform: p.Platform()}
	for _, scope := range p.Scopes {
		res.Scopes = append(res.Scopes, string(scope))
	}
	return res, nil
}

func requireOperator(ctx context.Context) error {
	p, err := auth.Require(ctx, auth.Read)
	if err == nil && !p.Platform() {
		return problem.New(problem.Denied, "this needs a platform key")
	}
	return err
}

// ListTenants names every tenant, those whose first call is still live included.
func (o *Operator) ListTenants(ctx context.Context, _ *pb.ListTenantsRequest) (*pb.ListTenantsResponse, error) {
	if err := requireOperator(ctx); err != nil {
		return nil, err
	}
	live, err := o.Cache.Gauges(ctx, "")
	if err != nil {
		return nil, err
	}
	tenants, err := o.Store.Tenants(ctx)
	tenants = slices.AppendSeq(tenants, maps.Keys(live))
	slices.Sort(tenants)
	return &pb.ListTenantsResponse{Tenants: slices.Compact(tenants)}, err
}

// GetPipeline answers with what it can read, since it matters most while a store is down.
func (o *Operator) GetPipeline(ctx context.Context, _ *pb.GetPipelineRequest) (*pb.Pipeline, error) {
	if err := requireOperator(ctx); err != nil {
		return nil, err
	}
	res := &pb.Pipeline{Process: &pb.ProcessCounts{
		Since:           timestamppb.New(o.Started),
		ReportsAccepted: new(float64(o.Reports.Accepted.Load())),
		ReportsRejected: new(float64(o.Reports.Rejected.Load())),
		RowsInserted:    new(float64(o.Writes.Inserted.Load())),
		RowsUpdated:     new(float64(o.Writes.Updated.Load())),
		FactsShipped:    new(float64(o.Writes.Shipped.Load())),
	}}
	for _, read := range []func(context.Context, *pb.Pipeline) error{o.readDue, o.readOutbox, o.readCheck} {
		err := read(ctx, res)
		if down, ok := errors.AsType[*problem.Error](err); ok {
			res.Problems = append(res.Problems, down.Message)
		} else if err != nil {
			return nil, err
		}
	}
	res.Problems = slices.Compact(res.Problems)
	return res, nil
}

func (o *Operator) readDue(ctx context.Context, into *pb.Pipeline) error {
	due, err := o.Cache.Backlog(ctx, o.Now())
	if err == nil {
		into.Calls = o.backlog(due.Calls, due.Since)
	}
	return err
}

func (o *Operator) readOutbox(ctx context.Context, into *pb.Pipeline) error {
	outbox, err := o.Store.Outbox(ctx)
	if err == nil {
		into.Facts = o.backlog(outbox.Facts, outbox.Since)
	}
	return err
}

func (o *Operator) readCheck(ctx context.Context, into *pb.Pipeline) error {
	c, err := o.Store.LastCheck(ctx)
	if err != nil || c == nil {
		return err
	}
	into.Reconciliation = &pb.Reconciliation{
		FinishedAt: timestamppb.New(c.FinishedAt), Calls: new(float64(c.Calls + c.Retired)),
		Differences: new(float64(c.Found)), Repaired: new(float64(c.Mended)),
		Agrees: new(c.Agrees()), Faults: c.Faults, Unfinished: c.Error != "",
	}
	if !c.Since.IsZero() {
		into.Reconciliation.Since = timestamppb.New(c.Since)
	}
	return nil
}

func (o *Operator) backlog(count int64, since time.Time) *pb.Backlog {
	var lag time.Duration
	if count > 0 {
		lag = max(o.Now().Sub(since), 0)
	}
	return &pb.Backlog{Count: new(float64(count)), LagSeconds: new(lag.Seconds())}
}
