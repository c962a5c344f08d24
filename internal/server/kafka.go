package server

import "context"

// KafkaConfig has no settings yet.
type KafkaConfig struct{}

func (s *Server) addKafka(context.Context) error { return nil }
