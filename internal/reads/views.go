package reads

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/wait"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// viewInterval is how often views are checked against their definitions, and watermarks noted.
const viewInterval = 5 * time.Second

func (s *Metrics) wake() {
	select {
	case s.edited <- struct{}{}:
	default:
	}
}

// KeepViews builds, replaces and drops views as their definitions change, one at a time, until ctx ends.
func (s *Metrics) KeepViews(ctx context.Context) error {
	return wait.Every(ctx, viewInterval, s.edited, "keeping views up to date", func(ctx context.Context) error {
		built, wanted, err := s.survey(ctx)
		if err != nil {
			return err
		}
		return s.applyViews(ctx, slices.DeleteFunc(built.Plan(wanted), func(c mviews.Change) bool { return c.Held }))
	})
}

// KeepWatermarks tells ClickHouse how far shipping has got until ctx ends, so that views know their true age.
func (s *Metrics) KeepWatermarks(ctx context.Context) error {
	return wait.Every(ctx, viewInterval, nil, "noting a watermark", s.noteShipped)
}

func (s *Metrics) noteShipped(ctx context.Context) error {
	asOf, err := s.calls.finalizer.CountedUpTo(ctx)
	if err != nil {
		return err
	}
	return s.views.NoteShipped(ctx, asOf)
}

// survey reads the views before the definitions. In the other order, a view that another process has just built would look unwanted.
func (s *Metrics) survey(ctx context.Context) (*mviews.Views, []*metrics.View, error) {
	built, err := s.views.Views(ctx)
	if err != nil {
		return nil, nil, err
	}
	specs, err := s.store.AllMetrics(ctx)
	if err != nil {
		return nil, nil, err
	}
	wanted := slices.Clone(metrics.Reports)
	for _, spec := range specs {
		if spec.Materialize == nil {
			continue
		}
		m, err := metrics.Define(spec)
		if err != nil {
			return nil, nil, err
		}
		wanted = append(wanted, m.View())
	}
	return built, wanted, nil
}

// applyViews goes on past a failure, so that one view cannot hold up the rest.
func (s *Metrics) applyViews(ctx context.Context, changes []mviews.Change) error {
	var faults []error
	for _, c := range changes {
		if err := s.noteShipped(ctx); err != nil {
			return err
		}
		faults = append(faults, s.views.Apply(ctx, c))
	}
	return errors.Join(faults...)
}

// pickViews returns the views that a request covers, and their changes. Views that serve every tenant are the platform's.
func (s *Metrics) pickViews(ctx context.Context, req *pb.ViewsRequest) (*mviews.Views, []*metrics.View, []mviews.Change, error) {
	_, within, err := actFor(ctx, auth.Admin, req.Tenant)
	if err != nil {
		return nil, nil, nil, err
	}
	built, wanted, err := s.survey(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	other := func(tenant, name string) bool {
		return within != "" && tenant != within || req.Name != "" && name != req.Name
	}
	changes := slices.DeleteFunc(built.Plan(wanted), func(c mviews.Change) bool { return other(c.Tenant, c.Name) })
	wanted = slices.DeleteFunc(wanted, func(v *metrics.View) bool { return other(v.Tenant, v.Name) })
	if req.Name != "" && len(wanted)+len(changes) == 0 {
		return nil, nil, nil, problem.New(problem.NotFound, "there is no view %.64q; built-in reports and the platform's metrics need a platform key", req.Name)
	}
	return built, wanted, changes, nil
}

func listChanges(changes []mviews.Change) *pb.ViewChanges {
	res := new(pb.ViewChanges)
	for _, c := range changes {
		res.Changes = append(res.Changes, c.ViewChange)
	}
	return res
}

// PlanViews lists what ApplyViews would do.
func (s *Metrics) PlanViews(ctx context.Context, req *pb.ViewsRequest) (*pb.ViewChanges, error) {
	_, _, changes, err := s.pickViews(ctx, req)
	return listChanges(changes), err
}

// ApplyViews makes the views match their definitions.
func (s *Metrics) ApplyViews(ctx context.Context, req *pb.ViewsRequest) (*pb.ViewChanges, error) {
	_, _, changes, err := s.pickViews(ctx, req)
	if err == nil {
		err = s.applyViews(ctx, changes)
	}
	if errors.Is(err, mviews.ErrRefresh) {
		return nil, problem.New(problem.Conflict, "a view could not be filled; `callfold views status` has the cause")
	}
	return listChanges(changes), err
}

// ListViews returns the state of each view.
func (s *Metrics) ListViews(ctx context.Context, req *pb.ViewsRequest) (*pb.ListViewsResponse, error) {
	built, wanted, _, err := s.pickViews(ctx, req)
	res := new(pb.ListViewsResponse)
	for _, v := range wanted {
		res.Views = append(res.Views, built.Status(v))
	}
	return res, err
}

// RefreshViews refreshes views, building those that are missing. A refresh that fails shows in the view's state.
func (s *Metrics) RefreshViews(ctx context.Context, req *pb.ViewsRequest) (*pb.ListViewsResponse, error) {
	_, wanted, changes, err := s.pickViews(ctx, req)
	if err != nil {
		return nil, err
	}
	for _, v := range wanted {
		if i := slices.IndexFunc(changes, func(c mviews.Change) bool { return c.Tenant == v.Tenant && c.Name == v.Name }); i >= 0 {
			err = s.applyViews(ctx, changes[i:i+1])
		} else if err = s.noteShipped(ctx); err == nil {
			err = s.views.Refresh(ctx, v)
		}
		if err != nil && !errors.Is(err, mviews.ErrRefresh) {
			return nil, err
		}
	}
	return s.ListViews(ctx, req)
}
