package server

import (
	"context"
	"errors"
	"time"

	"github.com/callfold/callfold/internal/ingest"
	"github.com/callfold/callfold/statecache"
)

// ResilienceConfig says what an acknowledgement rests on, and how much one tenant may use.
type ResilienceConfig struct {
	Durability      statecache.Durability `env:"CALLFOLD_DURABILITY" enum:"aof,replica,managed" default:"aof" help:"What an acknowledgement rests on: aof (Redis's disk), replica (a second Redis) or managed (the service itself)."`
	TenantRate      int                   `env:"CALLFOLD_TENANT_RATE" default:"500000" help:"Reports a second that one process takes from one tenant; 0 is no limit."`
	TenantLiveCalls int                   `env:"CALLFOLD_TENANT_LIVE_CALLS" default:"2000000" help:"Calls without an outcome that one tenant may have; 0 is no limit."`
}

func (c ResilienceConfig) check() error {
	if c.TenantRate < 0 || c.TenantLiveCalls < 0 {
		return errors.New("--tenant-rate and --tenant-live-calls cannot be negative; 0 is no limit")
	}
	return nil
}

func (s *Server) addResilience(context.Context) error {
	c := s.Config.Resilience
	limiter := ingest.NewLimiter(s.Ingest.Sink, s.Cache, ingest.Limits{Rate: c.TenantRate, LiveCalls: c.TenantLiveCalls}, time.Now)
	s.Ingest.Sink = limiter
	s.jobs = append(s.jobs, limiter.Run)
	return nil
}
