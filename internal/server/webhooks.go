package server

import "context"

// WebhookConfig has no settings yet.
type WebhookConfig struct{}

func (s *Server) addWebhooks(context.Context) error { return nil }
