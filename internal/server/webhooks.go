package server

import (
	"context"

	"github.com/callfold/callfold/gateway"
	"github.com/callfold/callfold/internal/auth"
)

// WebhookConfig is empty, since each webhook's settings are stored with it.
type WebhookConfig struct{}

func (s *Server) addWebhooks(ctx context.Context) error {
	known, err := auth.NewWebhooks(ctx, s.Store)
	if err != nil {
		return err
	}
	s.Gateway.Handle(gateway.WebhookPattern, gateway.NewWebhooks(known, s.Ingest))
	s.jobs = append(s.jobs, known.Run)
	return nil
}
