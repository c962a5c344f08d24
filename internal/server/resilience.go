package server

import "context"

// ResilienceConfig has no settings yet.
type ResilienceConfig struct{}

func (s *Server) addResilience(context.Context) error { return nil }
