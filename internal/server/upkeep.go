package server

import "context"

// UpkeepConfig has no settings yet.
type UpkeepConfig struct{}

func (s *Server) addUpkeep(context.Context) error { return nil }
