package server

import "context"

// BIConfig has no settings yet.
type BIConfig struct{}

func (s *Server) addBI(context.Context) error { return nil }
