package reads

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// maxApplied is the most metrics in one request.
const maxApplied = 1000

func findMetric(among []*pb.Metric, tenant, name string) *pb.Metric {
	if i := slices.IndexFunc(among, func(m *pb.Metric) bool { return m.Tenant == tenant && m.Name == name }); i >= 0 {
		return among[i]
	}
	return nil
}

// checkMetric returns why a metric is invalid, or beyond a key that may not see costs.
func checkMetric(p *auth.Principal, spec *pb.Metric) error {
	m, err := metrics.Define(spec)
	if err == nil && m.NeedsCosts() && !p.Has(auth.Costs) {
		return problem.New(problem.Denied, `metric %q reads costs, and this key lacks the scope "costs"`, spec.Name)
	}
	return err
}

func noSuchMetric(stored []*pb.Metric, name string) error {
	if findMetric(stored, "", name) != nil {
		return problem.New(problem.Denied, "metric %q is the platform's: only a platform key that names no tenant can change it", name)
	}
	return problem.New(problem.NotFound, "there is no custom metric %.64q", name)
}

// ListMetrics returns the custom metrics that the caller can use.
func (s *Metrics) ListMetrics(ctx context.Context, req *pb.ListMetricsRequest) (*pb.ListMetricsResponse, error) {
	p, tenant, err := actFor(ctx, auth.Read, req.Tenant)
	if err != nil {
		return nil, err
	}
	var specs []*pb.Metric
	if tenant == "" {
		specs, err = s.store.AllMetrics(ctx)
	} else {
		specs, err = s.store.Metrics(ctx, tenant)
	}
	return &pb.ListMetricsResponse{Metrics: slices.DeleteFunc(specs, func(m *pb.Metric) bool { return checkMetric(p, m) != nil })}, err
}

// CreateMetric defines a metric that does not exist.
func (s *Metrics) CreateMetric(ctx context.Context, req *pb.CreateMetricRequest) (*pb.Metric, error) {
	return s.putOne(ctx, req.Metric, func(stored []*pb.Metric, m *pb.Metric) error {
		if findMetric(stored, m.Tenant, m.Name) != nil {
			return problem.New(problem.Conflict, "metric %q exists already; update it, or choose another name", m.Name)
		}
		return nil
	})
}

// UpdateMetric replaces a metric that exists.
func (s *Metrics) UpdateMetric(ctx context.Context, req *pb.UpdateMetricRequest) (*pb.Metric, error) {
	return s.putOne(ctx, req.Metric, func(stored []*pb.Metric, m *pb.Metric) error {
		if findMetric(stored, m.Tenant, m.Name) == nil {
			return noSuchMetric(stored, m.Name)
		}
		return nil
	})
}

// ApplyMetrics creates or updates metrics, all or none.
func (s *Metrics) ApplyMetrics(ctx context.Context, req *pb.ApplyMetricsRequest) (*pb.ApplyMetricsResponse, error) {
	return s.put(ctx, req, func([]*pb.Metric, *pb.Metric) error { return nil })
}

// A precondition says why a metric may not be stored beside those that are.
type precondition func(stored []*pb.Metric, m *pb.Metric) error

func (s *Metrics) putOne(ctx context.Context, m *pb.Metric, allow precondition) (*pb.Metric, error) {
	if m == nil {
		return nil, problem.New(problem.Invalid, "the request has no metric")
	}
	if _, err := s.put(ctx, &pb.ApplyMetricsRequest{Metrics: []*pb.Metric{m}}, allow); err != nil {
		return nil, err
	}
	stored, err := s.store.Metrics(ctx, m.Tenant)
	if saved := findMetric(stored, m.Tenant, m.Name); saved != nil {
		return saved, nil
	}
	return m, err
}

// put fills in the tenant of each of the request's metrics, and stores those that changed.
func (s *Metrics) put(ctx context.Context, req *pb.ApplyMetricsRequest, allow precondition) (*pb.ApplyMetricsResponse, error) {
	p, err := auth.Require(ctx, auth.Metrics)
	if err != nil {
		return nil, err
	}
	if len(req.Metrics) > maxApplied {
		return nil, problem.New(problem.Invalid, "apply %d metrics at most at a time", maxApplied)
	}
	for i, m := range req.Metrics {
		if _, m.Tenant, err = actFor(ctx, auth.Metrics, m.Tenant); err != nil {
			return nil, err
		}
		m.UpdatedAt = nil
		if text := m.Description + " " + m.Where + " " + m.Value + " " + strings.Join(m.GetMaterialize().GetBy(), " "); call.Clean(text) != text {
			return nil, problem.New(problem.Invalid, "metric %.64q holds a NUL or invalid UTF-8", m.Name)
		}
		if err := checkMetric(p, m); err != nil {
			return nil, err
		}
		if findMetric(req.Metrics[:i], m.Tenant, m.Name) != nil {
			return nil, problem.New(problem.Invalid, "metric %q is defined twice", m.Name)
		}
	}
	res := new(pb.ApplyMetricsResponse)
	err = s.store.EditMetrics(ctx, func(stored []*pb.Metric) (changed, _ []*pb.Metric, err error) {
		for _, m := range req.Metrics {
			if err := allow(stored, m); err != nil {
				return nil, nil, err
			}
			old := findMetric(stored, m.Tenant, m.Name)
			if old != nil {
				old.UpdatedAt = nil
			}
			switch {
			case old == nil && m.Tenant != "" && findMetric(stored, "", m.Name) != nil:
				return nil, nil, problem.New(problem.Conflict, "the platform defines a metric %q; choose another name", m.Name)
			case old == nil:
				res.Created, changed = append(res.Created, m.Name), append(changed, m)
			case proto.Equal(old, m):
				res.Unchanged = append(res.Unchanged, m.Name)
			default:
				if err := checkMetric(p, old); problem.Is(err, problem.Denied) {
					return nil, nil, err
				}
				res.Updated, changed = append(res.Updated, m.Name), append(changed, m)
			}
		}
		if err := s.quotas.check(stored, changed); err != nil || req.DryRun {
			return nil, nil, err
		}
		return changed, nil, nil
	})
	if err != nil {
		return nil, err
	}
	s.wake()
	return res, nil
}

// check refuses changes that leave one of their tenants past a quota.
func (q Quotas) check(stored, changed []*pb.Metric) error {
	defined, views := map[string]int{}, map[string]int{}
	kept := slices.DeleteFunc(slices.Clone(stored), func(m *pb.Metric) bool { return findMetric(changed, m.Tenant, m.Name) != nil })
	for _, m := range append(kept, changed...) {
		if defined[m.Tenant]++; m.Materialize != nil {
			views[m.Tenant]++
		}
	}
	for _, m := range changed {
		if defined[m.Tenant] > q.Metrics {
			return problem.New(problem.Exhausted, "the quota is %d custom metrics; delete one first", q.Metrics)
		} else if views[m.Tenant] > q.Views && m.Materialize != nil {
			return problem.New(problem.Exhausted, "the quota is %d materialized metrics; without `materialize`, %q would run on demand", q.Views, m.Name)
		}
	}
	return nil
}

// DeleteMetric removes a metric. Its view goes soon after.
func (s *Metrics) DeleteMetric(ctx context.Context, req *pb.DeleteMetricRequest) (*pb.DeleteMetricResponse, error) {
	p, tenant, err := actFor(ctx, auth.Metrics, req.Tenant)
	if err != nil {
		return nil, err
	}
	err = s.store.EditMetrics(ctx, func(stored []*pb.Metric) (_, remove []*pb.Metric, err error) {
		m := findMetric(stored, tenant, req.Name)
		if m == nil {
			return nil, nil, noSuchMetric(stored, req.Name)
		} else if err := checkMetric(p, m); problem.Is(err, problem.Denied) {
			return nil, nil, err
		}
		return nil, []*pb.Metric{m}, nil
	})
	if err != nil {
		return nil, err
	}
	s.wake()
	return new(pb.DeleteMetricResponse), nil
}
