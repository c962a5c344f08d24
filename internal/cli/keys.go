package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/callfold/callfold/internal/auth"
)

type keysCommand struct {
	Create keysCreateCommand `cmd:"" help:"Print a new key. It is stored hashed, and cannot be shown again."`
}

type keysCreateCommand struct {
	database
	Tenant   string       `xor:"whose" required:"" placeholder:"NAME" help:"The tenant that the key acts for."`
	Platform bool         `xor:"whose" required:"" help:"Make a key that acts for every tenant."`
	Scopes   []auth.Scope `default:"report,read" help:"What it may do: report, read, costs, metrics, admin."`
	Name     string       `help:"A note on what the key is for."`
}

func (c *keysCreateCommand) Run(ctx context.Context, term *Terminal) error {
	if c.Tenant == "" && !c.Platform {
		return errors.New("--tenant is empty; name a tenant, or ask for --platform")
	}
	store, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	key, err := auth.CreateKey(ctx, store, auth.KeySpec{Tenant: c.Tenant, Scopes: c.Scopes, Name: c.Name}, time.Now())
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(term.Out, key)
	return err
}
