package server

import "context"

// RetentionConfig has no settings yet.
type RetentionConfig struct{}

func (s *Server) addRetention(context.Context) error { return nil }
