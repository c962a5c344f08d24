package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/providers"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type webhooksCommand struct {
	Create webhooksCreateCommand `cmd:"" help:"Print a new URL for a provider's callbacks. It cannot be shown again."`
	List   webhooksListCommand   `cmd:"" help:"List webhooks."`
	Revoke webhooksRevokeCommand `cmd:"" help:"Stop a webhook, and erase its secret."`
}

// The secret has no flag of its own, since other users can read a process's arguments.
type webhooksCreateCommand struct {
	database
	expiry
	Provider   string            `required:"" placeholder:"NAME" help:"bolna, exotel, plivo, retell, telnyx, twilio or vapi."`
	Tenant     string            `xor:"whose" required:"" placeholder:"NAME" help:"The tenant whose calls these are."`
	Platform   bool              `xor:"whose" required:"" help:"Take the tenant from ?tenant=NAME at each use of the URL."`
	SecretFile string            `placeholder:"FILE" help:"A file with the provider's signing secret, or - for standard input. The default is the variable CALLFOLD_WEBHOOK_SECRET."`
	Zone       string            `name:"tz" placeholder:"ZONE" help:"The time zone of the provider's account; required for exotel and plivo."`
	Currency   string            `placeholder:"CODE" help:"The currency of the provider's account, if it is not USD."`
	Label      map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"A label for every call. Repeat it for more."`
	HangupOnly bool              `help:"Treat a normal end as the hang-up, and leave the outcome to your agent."`
	PublicURL  string            `name:"public-url" env:"CALLFOLD_PUBLIC_URL" placeholder:"URL" help:"Where the provider reaches callfold. The default is CALLFOLD_URL."`
}

func (c *webhooksCreateCommand) Run(ctx context.Context, term *Terminal) error {
	if c.Tenant == "" && !c.Platform {
		return errors.New("--tenant is empty; name a tenant, or ask for --platform")
	}
	expires, err := c.time()
	if err != nil {
		return err
	}
	settings := &pb.WebhookSettings{
		Provider: strings.ToLower(c.Provider), Tenant: c.Tenant, PublicUrl: cmp.Or(c.PublicURL, os.Getenv("CALLFOLD_URL")),
		Zone: c.Zone, Currency: c.Currency, Labels: c.Label, HangupOnly: c.HangupOnly, ExpiresAt: expires,
	}
	provider, _ := providers.Lookup(settings.Provider) // an unknown one is refused below
	secret, err := c.secret(provider, term.In)
	switch {
	case err != nil:
		return fmt.Errorf("reading the secret: %w", err)
	case settings.PublicUrl == "":
		return errors.New("say where the provider reaches callfold, with --public-url or CALLFOLD_PUBLIC_URL")
	case provider.NeedsZone && c.Zone == "":
		return fmt.Errorf("%s writes times with no zone; give its account's with --tz, such as Asia/Kolkata", provider.Name)
	case secret == "" && provider.CheckSecret(secret) != nil:
		return fmt.Errorf("%w; give it with --secret-file or CALLFOLD_WEBHOOK_SECRET", provider.CheckSecret(secret))
	}
	var created *pb.CreateWebhookResponse
	if err := c.administer(ctx, func(ctx context.Context, admin *auth.Service) (err error) {
		created, err = admin.CreateWebhook(ctx, &pb.CreateWebhookRequest{Settings: settings, Secret: secret})
		return err
	}); err != nil {
		return err
	}
	fmt.Fprintf(term.Err, "Created the webhook %s. Give %s this URL, and keep it secret.\n", created.Id, provider.Name)
	if c.PublicURL == "" {
		fmt.Fprintln(term.Err, "If the provider reaches callfold through a proxy or tunnel, create one with --public-url instead.")
	}
	_, err = fmt.Fprintln(term.Out, created.Url)
	return err
}

// maxSecret is far above any provider's, and stops a wrong file from being read whole.
const maxSecret = 4 << 10

func (c *webhooksCreateCommand) secret(provider providers.Provider, in io.Reader) (string, error) {
	switch c.SecretFile {
	case "":
		if provider.Secret == "" {
			return "", nil // the variable was set for another provider
		}
		return strings.TrimSpace(os.Getenv("CALLFOLD_WEBHOOK_SECRET")), nil
	case "-":
	default:
		file, err := os.Open(c.SecretFile)
		if err != nil {
			return "", err
		}
		defer file.Close()
		in = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), maxSecret))
	secret := strings.TrimSpace(string(text))
	if err == nil && (secret == "" || len(text) == maxSecret || strings.Contains(secret, "\n")) {
		err = errors.New("--secret-file must hold the secret alone, on one line")
	}
	return secret, err
}

type webhooksListCommand struct {
	database
	Tenant string `placeholder:"NAME" help:"List only this tenant's."`
	JSON   bool   `help:"Print the API's JSON."`
}

func (c *webhooksListCommand) Run(ctx context.Context, term *Terminal) error {
	return c.administer(ctx, func(ctx context.Context, admin *auth.Service) error {
		res, err := admin.ListWebhooks(ctx, &pb.ListWebhooksRequest{Tenant: c.Tenant})
		if err != nil {
			return err
		}
		if c.JSON {
			return printJSON(term.Out, res)
		}
		var rows [][]string
		for _, w := range res.Webhooks {
			s := w.Settings
			rows = append(rows, []string{
				w.Id, s.Provider, cmp.Or(s.Tenant, "(platform)"), s.PublicUrl, describeWebhook(s), showTime(w.CreatedAt), stateOf(s.ExpiresAt, w.RevokedAt),
			})
		}
		return printTable(term.Out, []string{"id", "provider", "tenant", "public url", "settings", "created", "state"}, rows)
	})
}

func describeWebhook(s *pb.WebhookSettings) string {
	parts := []string{s.Zone, s.Currency}
	if s.HangupOnly {
		parts = append(parts, "hangup-only")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Labels)) {
		parts = append(parts, name+"="+s.Labels[name])
	}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", ")
}

type webhooksRevokeCommand struct {
	database
	ID string `arg:"" help:"The id that create and list show."`
}

func (c *webhooksRevokeCommand) Run(ctx context.Context, term *Terminal) error {
	return c.administer(ctx, func(ctx context.Context, admin *auth.Service) error {
		_, err := admin.RevokeWebhook(ctx, &pb.RevokeRequest{Id: c.ID})
		if err == nil {
			fmt.Fprintf(term.Err, "Revoked. Servers stop taking its requests within %v.\n", auth.ReloadEvery)
		}
		return err
	})
}
