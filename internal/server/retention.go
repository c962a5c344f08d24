package server

import (
	"context"
	"errors"
	"time"

	"github.com/callfold/callfold/internal/upkeep"
)

// RetentionConfig says how long data is kept. By default nothing is ever dropped.
type RetentionConfig struct {
	KeepCallsDays   int `env:"CALLFOLD_KEEP_CALLS_DAYS" placeholder:"DAYS" help:"Drop each month of rows from PostgreSQL this long after it ends; 0 keeps them for ever."`
	KeepMetricsDays int `env:"CALLFOLD_KEEP_METRICS_DAYS" placeholder:"DAYS" help:"Drop each month of facts and counters from ClickHouse this long after it ends; 0 keeps them for ever."`
}

func (c RetentionConfig) check() error {
	if min(c.KeepCallsDays, c.KeepMetricsDays) < 0 || max(c.KeepCallsDays, c.KeepMetricsDays) > maxDays {
		return errors.New("--keep-calls-days and --keep-metrics-days must be from 0, which keeps everything, to 36500")
	}
	return nil
}

func (s *Server) addRetention(context.Context) error {
	c := s.Config.Retention
	const day = 24 * time.Hour
	if keep := (upkeep.Retention{Calls: time.Duration(c.KeepCallsDays) * day, Metrics: time.Duration(c.KeepMetricsDays) * day}); keep != (upkeep.Retention{}) {
		s.jobs = append(s.jobs, func(ctx context.Context) error { return upkeep.New(s.Store, s.Views).KeepRetaining(ctx, keep) })
	}
	return nil
}
