package server

import (
	"context"
	"time"

	"github.com/callfold/callfold/internal/dashboard"
	"github.com/callfold/callfold/internal/reads"
)

func (s *Server) addDashboard(context.Context) error {
	dashboard.Mount(s.Gateway.Handle, s.Gateway.Conn())
	return s.Gateway.ServeOperator(&reads.Operator{
		Cache: s.Cache, Store: s.Store, Reports: &s.Ingest.Stats, Writes: &s.Finalizer.Stats, Started: time.Now(), Now: time.Now,
	})
}
