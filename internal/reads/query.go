package reads

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Metrics implements MetricsService, and keeps the refreshable views in step with their definitions.
type Metrics struct {
	calls  *Calls
	store  *records.Store
	views  *mviews.Store
	quotas Quotas
	now    func() time.Time
	// edited wakes KeepViews.
	edited chan struct{}
}

// Quotas bound what one tenant, or the platform, may define.
type Quotas struct{ Metrics, Views int }

// NewMetrics returns the service.
func NewMetrics(calls *Calls, store *records.Store, views *mviews.Store, quotas Quotas, now func() time.Time) *Metrics {
	return &Metrics{calls: calls, store: store, views: views, quotas: quotas, now: now, edited: make(chan struct{}, 1)}
}

// actFor checks a scope, and returns the tenant that a request covers: for a platform key that names none, "".
func actFor(ctx context.Context, scope auth.Scope, named string) (*auth.Principal, string, error) {
	p, err := auth.Require(ctx, scope)
	if err != nil {
		return nil, "", err
	}
	if named != "" {
		if err := call.CheckID("tenant", named); err != nil {
			return nil, "", problem.New(problem.Invalid, "%v", err)
		}
	}
	tenant, err := p.Within(named)
	return p, tenant, err
}

// asker describes the caller to the planner. Without custom metrics it needs no PostgreSQL.
func (s *Metrics) asker(ctx context.Context, named string, custom bool) (metrics.Asker, error) {
	p, tenant, err := actFor(ctx, auth.Read, named)
	if err != nil {
		return metrics.Asker{}, err
	}
	a := metrics.Asker{Tenant: tenant, Costs: p.Has(auth.Costs), Now: s.now()}
	if !custom {
		return a, nil
	}
	specs, err := s.store.Metrics(ctx, tenant)
	if err != nil {
		return a, err
	}
	// A tenant's own metric keeps its meaning when the platform later defines the same name.
	for _, spec := range specs {
		m, err := metrics.Define(spec)
		if err != nil {
			return a, err
		}
		a.Custom = append(slices.DeleteFunc(a.Custom, func(o *metrics.Metric) bool { return o.Name == m.Name }), m)
	}
	return a, nil
}

func (s *Metrics) answer(ctx context.Context, a metrics.Asker, plan *metrics.Plan) (*pb.QueryResponse, error) {
	asOf, live, err := s.calls.Freshness(ctx, a.Tenant)
	if err != nil {
		return nil, err
	}
	res, err := s.views.Query(ctx, plan, asOf, a.Now)
	if err != nil {
		return nil, err
	}
	res.LiveCalls = &live
	return res, nil
}

// Query returns metrics from the cheapest source that has them exactly.
func (s *Metrics) Query(ctx context.Context, req *pb.QueryRequest) (*pb.QueryResponse, error) {
	a, err := s.asker(ctx, req.Tenant, slices.ContainsFunc(req.Metrics, func(name string) bool { return !metrics.IsBuiltin(name) }))
	if err != nil {
		return nil, err
	}
	plan, err := a.Query(req)
	if err != nil {
		return nil, err
	}
	return s.answer(ctx, a, plan)
}

// PreviewMetric runs a metric without saving it.
func (s *Metrics) PreviewMetric(ctx context.Context, req *pb.PreviewMetricRequest) (*pb.QueryResponse, error) {
	spec, query := new(pb.Metric), new(pb.QueryRequest)
	proto.Merge(spec, req.GetMetric())
	proto.Merge(query, req.GetQuery())
	a, err := s.asker(ctx, cmp.Or(query.Tenant, spec.Tenant), len(query.Metrics) > 0)
	if err != nil {
		return nil, err
	}
	spec.Name, spec.Tenant = cmp.Or(spec.Name, "preview"), a.Tenant
	m, err := metrics.Define(spec)
	if err != nil {
		return nil, err
	}
	a.Custom, query.Metrics = append([]*metrics.Metric{m}, a.Custom...), append(query.Metrics, m.Name)
	plan, err := a.Query(query)
	if err != nil {
		return nil, err
	}
	return s.answer(ctx, a, plan)
}

// Funnel returns how far calls got.
func (s *Metrics) Funnel(ctx context.Context, req *pb.FunnelRequest) (*pb.FunnelResponse, error) {
	a, err := s.asker(ctx, req.Tenant, false)
	if err != nil {
		return nil, err
	}
	plan, err := a.Funnel(req)
	if err != nil {
		return nil, err
	}
	res, err := s.answer(ctx, a, plan)
	if err != nil {
		return nil, err
	}
	return metrics.FunnelOf(res), nil
}

// Compare judges a rate across the values of a dimension.
func (s *Metrics) Compare(ctx context.Context, req *pb.CompareRequest) (*pb.CompareResponse, error) {
	a, err := s.asker(ctx, req.Tenant, !metrics.IsBuiltin(req.Rate))
	if err != nil {
		return nil, err
	}
	plan, err := a.Compare(req)
	if err != nil {
		return nil, err
	}
	res, err := s.answer(ctx, a, plan)
	if err != nil {
		return nil, err
	}
	return metrics.ComparisonOf(req, res)
}

// GetCatalog lists what the caller can ask for.
func (s *Metrics) GetCatalog(ctx context.Context, req *pb.GetCatalogRequest) (*pb.Catalog, error) {
	a, err := s.asker(ctx, req.Tenant, true)
	if err != nil {
		return nil, err
	}
	return metrics.Catalog(a.Custom, a.Costs), nil
}
