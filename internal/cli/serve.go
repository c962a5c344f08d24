package cli

import (
	"context"
	"log/slog"

	"github.com/callfold/callfold/internal/server"
)

type serveCommand struct {
	Config server.Config `embed:""`
}

func (c *serveCommand) Run(ctx context.Context) error {
	s, err := server.New(ctx, c.Config)
	if err != nil {
		return err
	}
	slog.Info("serving", "grpc", s.Addr(), "http", s.URL())
	return s.Run(ctx)
}
