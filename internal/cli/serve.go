package cli

import (
	"context"
	"log/slog"

	"github.com/alecthomas/kong"

	"github.com/callfold/callfold/internal/server"
)

type serveCommand struct {
	File   kong.ConfigFlag `name:"config" env:"CALLFOLD_CONFIG" placeholder:"FILE" help:"A YAML file of settings, named as these flags are."`
	Config server.Config   `embed:""`
}

func (c *serveCommand) Run(ctx context.Context) error {
	s, err := server.New(ctx, c.Config)
	if err != nil {
		return err
	}
	slog.Info("serving", "grpc", s.Addr(), "http", s.URL())
	return s.Run(ctx)
}
