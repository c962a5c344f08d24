package server

import (
	"context"
	"time"

	"github.com/callfold/callfold/internal/dashboard"
	"github.com/callfold/callfold/internal/reads"
	"github.com/callfold/callfold/internal/telemetry"
)

// addOversight adds the ways in which people watch callfold: the dashboard, OperatorService and the private listener.
func (s *Server) addOversight(ctx context.Context) (err error) {
	operator := &reads.Operator{
		Cache: s.Cache, Store: s.Store, Reports: &s.Ingest.Stats, Writes: &s.Finalizer.Stats, Started: time.Now(), Now: time.Now,
	}
	dashboard.Mount(s.Gateway.Handle, s.Gateway.Conn(), s.Config.DemoTenant)
	if err := s.Gateway.ServeOperator(operator); err != nil || s.Config.Private == "" {
		return err
	}
	if s.private, err = s.listenOn(ctx, "--private", s.Config.Private, false); err != nil {
		return err
	}
	s.collectors = append(s.collectors, &telemetry.Pipeline{
		Operator: operator, Metrics: s.metrics, Cache: s.Cache,
		Stores: map[string]func(context.Context) error{"redis": s.Cache.Ping, "postgres": s.Store.Ping, "clickhouse": s.Views.Ping},
	})
	s.jobs = append(s.jobs, func(ctx context.Context) error { return telemetry.Serve(ctx, s.private, s.collectors) })
	return nil
}

// PrivateURL is the base of the private listener's addresses. The listener must be on.
func (s *Server) PrivateURL() string { return "http://" + s.private.Addr().String() }
