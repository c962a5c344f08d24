package server

import (
	"context"

	"github.com/callfold/callfold/gateway"
	"github.com/callfold/callfold/internal/auth"
)

func (s *Server) addWebhooks(ctx context.Context) error {
	known, err := auth.NewWebhooks(ctx, s.Store)
	if err != nil {
		return err
	}
	hooks := gateway.NewWebhooks(known, s.Ingest)
	s.Gateway.Handle(gateway.WebhookPattern, hooks)
	s.collectors = append(s.collectors, hooks.Requests, hooks.Unknown)
	s.jobs = append(s.jobs, known.Run)
	return nil
}
