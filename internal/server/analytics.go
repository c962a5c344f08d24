package server

import (
	"context"
	"errors"
	"time"

	"github.com/callfold/callfold/internal/reads"
	"github.com/callfold/callfold/mviews"
)

// AnalyticsConfig limits queries, refreshes and custom metrics.
type AnalyticsConfig struct {
	QueryMemoryMiB   int64         `name:"query-memory-mib" env:"CALLFOLD_QUERY_MEMORY_MIB" default:"1024" help:"ClickHouse memory for one query, which spills to disk past a quarter of it."`
	QueryTime        time.Duration `env:"CALLFOLD_QUERY_TIME" default:"30s" help:"How long one query may wait and run."`
	RefreshMemoryMiB int64         `name:"refresh-memory-mib" env:"CALLFOLD_REFRESH_MEMORY_MIB" default:"2048" help:"ClickHouse memory for one refresh of a view."`
	RefreshTime      time.Duration `env:"CALLFOLD_REFRESH_TIME" default:"10m" help:"How long one refresh of a view may run."`
	TenantMetrics    int           `env:"CALLFOLD_TENANT_METRICS" default:"200" help:"Custom metrics that one tenant, or the platform, may define."`
	TenantViews      int           `env:"CALLFOLD_TENANT_VIEWS" default:"10" help:"How many of those may be materialized."`
}

// maxMemoryMiB is far above any machine's memory, and keeps the limits that derive from it from overflowing.
const maxMemoryMiB = 1 << 30

// check refuses 0, which to ClickHouse would mean no limit.
func (c AnalyticsConfig) check() error {
	var faults []error
	if min(c.QueryMemoryMiB, c.RefreshMemoryMiB) < 1 || max(c.QueryMemoryMiB, c.RefreshMemoryMiB) > maxMemoryMiB {
		faults = append(faults, errors.New("--query-memory-mib and --refresh-memory-mib must be from 1 to 2^30"))
	}
	if min(c.QueryTime, c.RefreshTime) < time.Second {
		faults = append(faults, errors.New("--query-time and --refresh-time must be 1s or more"))
	}
	if min(c.TenantMetrics, c.TenantViews) < 0 {
		faults = append(faults, errors.New("--tenant-metrics and --tenant-views cannot be negative"))
	}
	return errors.Join(faults...)
}

func (s *Server) addAnalytics(context.Context) error {
	c := s.Config.Analytics
	s.Views.Limits = mviews.Limits{
		QueryMemory: c.QueryMemoryMiB << 20, QueryTime: c.QueryTime, RefreshMemory: c.RefreshMemoryMiB << 20, RefreshTime: c.RefreshTime,
	}
	s.metrics = reads.NewMetrics(s.Calls, s.Store, s.Views, reads.Quotas{Metrics: c.TenantMetrics, Views: c.TenantViews}, time.Now)
	s.jobs = append(s.jobs, s.metrics.KeepViews, s.metrics.KeepWatermarks)
	return s.Gateway.ServeMetrics(s.metrics)
}
