package server

import (
	"context"
	"errors"
	"time"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/mviews"
)

// BIConfig limits each BI login.
type BIConfig struct {
	MemoryMiB int64         `name:"bi-memory-mib" env:"CALLFOLD_BI_MEMORY_MIB" default:"1024" help:"ClickHouse memory for one query, which spills to disk past a quarter of it."`
	Time      time.Duration `name:"bi-time" env:"CALLFOLD_BI_TIME" default:"60s" help:"How long one query may run."`
	Threads   int           `name:"bi-threads" env:"CALLFOLD_BI_THREADS" default:"2" help:"Threads for one query."`
	Queries   int           `name:"bi-queries" env:"CALLFOLD_BI_QUERIES" default:"4" help:"Queries that one login may run at once."`
}

// Limits checks the settings. To ClickHouse, 0 would mean no limit.
func (c BIConfig) Limits() (mviews.BILimits, error) {
	if c.MemoryMiB < 1 || c.MemoryMiB > maxMemoryMiB || min(c.Threads, c.Queries) < 1 || c.Time < time.Second {
		return mviews.BILimits{}, errors.New("--bi-memory-mib must be from 1 to 2^30, --bi-threads and --bi-queries 1 or more, and --bi-time 1s or more")
	}
	return mviews.BILimits{Memory: c.MemoryMiB << 20, Time: c.Time, Threads: c.Threads, Queries: c.Queries}, nil
}

func (s *Server) addBI(context.Context) error {
	limits, err := s.Config.BI.Limits()
	if err != nil {
		return err
	}
	keeper := &auth.BIKeeper{Store: s.Store, Views: s.Views, Limits: limits, Now: time.Now, Apply: s.Views.ApplyBI}
	s.jobs = append(s.jobs, keeper.Run)
	return s.Gateway.ServeBI(&auth.BI{Store: s.Store, Now: time.Now})
}
