package server

import (
	"context"
	"errors"
	"time"

	"github.com/callfold/callfold/internal/upkeep"
)

// UpkeepConfig says how a server checks ClickHouse against PostgreSQL by itself.
type UpkeepConfig struct {
	ReconcileEvery time.Duration `env:"CALLFOLD_RECONCILE_EVERY" default:"1h" help:"Least time between checks of ClickHouse, which mend what they find; 0 turns them off."`
	ReconcileDays  int           `env:"CALLFOLD_RECONCILE_DAYS" default:"2" help:"How many UTC days such a check covers, today included."`
}

// maxDays keeps a number of days within what a time.Duration holds.
const maxDays = 36_500

func (c UpkeepConfig) check() error {
	switch {
	case c.ReconcileEvery == 0:
		return nil
	case c.ReconcileEvery < time.Millisecond:
		return errors.New("--reconcile-every must be 0, which turns it off, or at least 1ms")
	case c.ReconcileDays < 1 || c.ReconcileDays > maxDays:
		return errors.New("--reconcile-days must be from 1 to 36500")
	}
	return nil
}

func (s *Server) addUpkeep(context.Context) error {
	c := s.Config.Upkeep
	if c.ReconcileEvery == 0 {
		return nil
	}
	s.jobs = append(s.jobs, func(ctx context.Context) error {
		return upkeep.New(s.Store, s.Views).KeepReconciling(ctx, c.ReconcileDays, c.ReconcileEvery)
	})
	return nil
}
