package server

import "context"

func (s *Server) addDashboard(context.Context) error { return nil }
