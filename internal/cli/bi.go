package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type biCommand struct {
	Create biCreateCommand `cmd:"" help:"Print a new login as USER:PASSWORD. The password is stored hashed, and cannot be shown again."`
	List   biListCommand   `cmd:"" help:"List logins."`
	Revoke biRevokeCommand `cmd:"" help:"End a login and its running queries."`
	Print  biPrintCommand  `cmd:"" help:"Print all logins and their limits, to apply by hand."`
}

func (d *database) administerBI(ctx context.Context, do func(context.Context, *auth.BI) error) error {
	return d.administer(ctx, func(ctx context.Context, admin *auth.Service) error {
		return do(ctx, &auth.BI{Store: admin.Store, Now: admin.Now})
	})
}

// biWaiting holds the flag of a command whose change a running callfold takes to ClickHouse.
type biWaiting struct {
	NoWait bool `help:"Return without waiting until ClickHouse has the change."`
}

func (w biWaiting) check(login *pb.BILogin) error {
	if !login.Pending || w.NoWait {
		return nil
	}
	return fmt.Errorf("the change to %s is saved but not yet in force; start `callfold serve` or `dev`, "+
		"read its log if it is running, or apply `callfold bi print` by hand", login.User)
}

type biCreateCommand struct {
	database
	expiry
	biWaiting
	Tenant   string `xor:"whose" required:"" placeholder:"NAME" help:"The tenant whose calls it sees."`
	Platform bool   `xor:"whose" required:"" help:"Make a login that sees every tenant."`
	Costs    bool   `help:"Let it see costs."`
	Name     string `help:"A note on what the login is for."`
	JSON     bool   `help:"Print the API's JSON."`
}

func (c *biCreateCommand) Run(ctx context.Context, term *Terminal) error {
	if c.Tenant == "" && !c.Platform {
		return errors.New("--tenant is empty; name a tenant, or ask for --platform")
	}
	expires, err := c.time()
	if err != nil {
		return err
	}
	return c.administerBI(ctx, func(ctx context.Context, bi *auth.BI) error {
		res, err := bi.CreateBILogin(ctx, &pb.CreateBILoginRequest{
			Tenant: c.Tenant, Platform: c.Platform, Costs: c.Costs, Name: c.Name, ExpiresAt: expires, NoWait: c.NoWait,
		})
		if err != nil {
			return err
		}
		if c.JSON {
			err = printJSON(term.Out, res)
		} else {
			_, err = fmt.Fprintf(term.Out, "%s:%s\n", res.Login.User, res.Password)
		}
		return cmp.Or(err, c.check(res.Login))
	})
}

type biListCommand struct {
	database
	Tenant string `placeholder:"NAME" help:"List only this tenant's."`
	JSON   bool   `help:"Print the API's JSON."`
}

func (c *biListCommand) Run(ctx context.Context, term *Terminal) error {
	return c.administerBI(ctx, func(ctx context.Context, bi *auth.BI) error {
		res, err := bi.ListBILogins(ctx, &pb.ListBILoginsRequest{Tenant: c.Tenant})
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(term.Out, res)
		}
		var rows [][]string
		for _, l := range res.Logins {
			state := stateOf(l.ExpiresAt, l.RevokedAt)
			if l.Pending {
				state += " (pending)"
			}
			rows = append(rows, []string{l.User, cmp.Or(l.Tenant, "(platform)"), strconv.FormatBool(l.Costs), l.Name, showTime(l.CreatedAt), state})
		}
		return printTable(term.Out, []string{"user", "tenant", "costs", "name", "created", "state"}, rows)
	})
}

type biRevokeCommand struct {
	database
	biWaiting
	User string `arg:"" help:"The login's user name."`
}

func (c *biRevokeCommand) Run(ctx context.Context, term *Terminal) error {
	return c.administerBI(ctx, func(ctx context.Context, bi *auth.BI) error {
		login, err := bi.RevokeBILogin(ctx, &pb.RevokeBILoginRequest{User: c.User, NoWait: c.NoWait})
		if err != nil {
			return err
		}
		if !login.Pending {
			fmt.Fprintln(term.Err, "Revoked.")
		}
		return c.check(login)
	})
}

type biPrintCommand struct {
	database
	Format        string          `arg:"" enum:"xml,sql" help:"xml for ClickHouse's users.d, or sql."`
	ClickHouseURL string          `name:"clickhouse-url" env:"CALLFOLD_CLICKHOUSE_URL" placeholder:"URL" help:"ClickHouse, for the name of its database."`
	Limits        server.BIConfig `embed:"" group:"Limits"`
}

func (c *biPrintCommand) Run(ctx context.Context, term *Terminal) error {
	if c.ClickHouseURL == "" {
		return server.Unset("CALLFOLD_CLICKHOUSE_URL")
	}
	limits, err := c.Limits.Limits()
	if err != nil {
		return err
	}
	views, err := mviews.Open(c.ClickHouseURL)
	if err != nil {
		return err
	}
	defer views.Close()
	return c.administerBI(ctx, func(ctx context.Context, bi *auth.BI) error {
		access, err := (&auth.BIKeeper{Store: bi.Store, Views: views, Limits: limits, Now: time.Now}).Access(ctx)
		if err == nil {
			_, err = io.WriteString(term.Out, map[string]func() string{"xml": access.XML, "sql": access.SQL}[c.Format]())
		}
		return err
	})
}
