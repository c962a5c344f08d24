package server

import "context"

// AnalyticsConfig has no settings yet.
type AnalyticsConfig struct{}

func (s *Server) addAnalytics(context.Context) error { return nil }
