package server

import (
	"context"
	"log/slog"

	"github.com/callfold/callfold/internal/kafka"
)

// KafkaConfig names the topics to read reports from, if any.
type KafkaConfig struct {
	kafka.Config `embed:"" prefix:"kafka-" envprefix:"CALLFOLD_KAFKA_"`
}

// check makes a source and drops it, since a source connects only when it is run.
func (c KafkaConfig) check() (err error) {
	if c.Enabled() {
		_, err = kafka.New(c.Config, nil, slog.Default())
	}
	return err
}

func (s *Server) addKafka(context.Context) error {
	if !s.Config.Kafka.Enabled() {
		return nil
	}
	source, err := kafka.New(s.Config.Kafka.Config, s.Ingest.Report, slog.Default())
	if err != nil {
		return err
	}
	s.collectors = append(s.collectors, source.Records)
	s.jobs = append(s.jobs, source.Run)
	return nil
}
