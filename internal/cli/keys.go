package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/metrics"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type keysCommand struct {
	Create keysCreateCommand `cmd:"" help:"Print a new key. It is stored hashed, and cannot be shown again."`
	List   keysListCommand   `cmd:"" help:"List keys."`
	Revoke keysRevokeCommand `cmd:"" help:"End a key, its open streams and the read tokens that it issued."`
}

// administer runs do as the operator: whoever holds PostgreSQL's URL needs no key, which is how the first is made.
func (d *database) administer(ctx context.Context, do func(context.Context, *auth.Service) error) error {
	store, err := d.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	return do(auth.With(ctx, &auth.Principal{Scopes: auth.Scopes}), &auth.Service{Store: store, Now: time.Now})
}

// expiry holds the flag of something that can be made to expire.
type expiry struct {
	Expires string `placeholder:"T" help:"When it stops working: a date, an RFC 3339 time, or a time from now such as 90d."`
}

func (e expiry) time() (*timestamppb.Timestamp, error) {
	if span, ok := metrics.ParseSpan(e.Expires); ok {
		return timestamppb.New(time.Now().Add(span)), nil
	}
	return parseInstant("--expires", e.Expires, time.UTC)
}

// stateOf words whether something still works.
func stateOf(expires, revoked *timestamppb.Timestamp) string {
	switch {
	case revoked != nil:
		return "revoked"
	case expires == nil:
		return "active"
	case expires.AsTime().After(time.Now()):
		return "until " + showTime(expires)
	default:
		return "expired"
	}
}

type keysCreateCommand struct {
	database
	expiry
	Tenant   string   `xor:"whose" required:"" placeholder:"NAME" help:"The tenant that the key acts for."`
	Platform bool     `xor:"whose" required:"" help:"Make a key that acts for every tenant."`
	Scopes   []string `default:"report,read" enum:"report,read,costs,metrics,admin" help:"What it may do: ${enum}."`
	Name     string   `help:"A note on what the key is for."`
}

func (c *keysCreateCommand) Run(ctx context.Context, term *Terminal) error {
	if c.Tenant == "" && !c.Platform {
		return errors.New("--tenant is empty; name a tenant, or ask for --platform")
	}
	expires, err := c.time()
	if err != nil {
		return err
	}
	return c.administer(ctx, func(ctx context.Context, admin *auth.Service) error {
		res, err := admin.CreateKey(ctx, &pb.CreateKeyRequest{Tenant: c.Tenant, Platform: c.Platform, Scopes: c.Scopes, Name: c.Name, ExpiresAt: expires})
		if err == nil {
			_, err = fmt.Fprintln(term.Out, res.Key)
		}
		return err
	})
}

type keysListCommand struct {
	database
	Tenant string `placeholder:"NAME" help:"List only this tenant's."`
	JSON   bool   `help:"Print the API's JSON."`
}

func (c *keysListCommand) Run(ctx context.Context, term *Terminal) error {
	return c.administer(ctx, func(ctx context.Context, admin *auth.Service) error {
		res, err := admin.ListKeys(ctx, &pb.ListKeysRequest{Tenant: c.Tenant})
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(term.Out, res)
		}
		var rows [][]string
		for _, k := range res.Keys {
			rows = append(rows, []string{
				k.Id, cmp.Or(k.Tenant, "(platform)"), strings.Join(k.Scopes, ","), k.Name, showTime(k.CreatedAt), stateOf(k.ExpiresAt, k.RevokedAt),
			})
		}
		return printTable(term.Out, []string{"id", "tenant", "scopes", "name", "created", "state"}, rows)
	})
}

type keysRevokeCommand struct {
	database
	ID string `arg:"" help:"The id that list shows, which is also the middle part of the key."`
}

func (c *keysRevokeCommand) Run(ctx context.Context, term *Terminal) error {
	return c.administer(ctx, func(ctx context.Context, admin *auth.Service) error {
		_, err := admin.RevokeKey(ctx, &pb.RevokeRequest{Id: c.ID})
		if err == nil {
			fmt.Fprintf(term.Err, "Revoked. Servers stop taking it within %v.\n", auth.ReloadEvery)
		}
		return err
	})
}
