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
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/providers"
	"github.com/callfold/callfold/internal/records"
)

type webhooksCommands struct {
	Webhooks struct {
		Create webhooksCreateCommand `cmd:"" help:"Print a new URL for a provider's callbacks. It cannot be shown again."`
		List   webhooksListCommand   `cmd:"" help:"List webhooks."`
		Revoke webhooksRevokeCommand `cmd:"" help:"Stop a webhook, and erase its secret."`
	} `cmd:"" help:"Manage the URLs that voice providers report to."`
}

// The secret has no flag of its own, since other users can read a process's arguments.
type webhooksCreateCommand struct {
	database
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
	settings := records.WebhookSettings{
		Provider: strings.ToLower(c.Provider), Tenant: c.Tenant, PublicURL: cmp.Or(c.PublicURL, os.Getenv("CALLFOLD_URL")),
		Zone: c.Zone, Currency: c.Currency, Labels: c.Label, HangupOnly: c.HangupOnly,
	}
	provider, _ := providers.Lookup(settings.Provider) // an unknown one is refused below
	secret, err := c.secret(provider, term.In)
	switch {
	case err != nil:
		return fmt.Errorf("reading the secret: %w", err)
	case settings.PublicURL == "":
		return errors.New("say where the provider reaches callfold, with --public-url or CALLFOLD_PUBLIC_URL")
	case provider.NeedsZone && c.Zone == "":
		return fmt.Errorf("%s writes times with no zone; give its account's with --tz, such as Asia/Kolkata", provider.Name)
	case secret == "" && provider.CheckSecret(secret) != nil:
		return fmt.Errorf("%w; give it with --secret-file or CALLFOLD_WEBHOOK_SECRET", provider.CheckSecret(secret))
	}
	store, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	id, link, err := auth.CreateWebhook(ctx, store, settings, secret, time.Now())
	if err != nil {
		return err
	}
	fmt.Fprintf(term.Err, "Created the webhook %s. Give %s this URL, and keep it secret.\n", id, provider.Name)
	if c.PublicURL == "" {
		fmt.Fprintln(term.Err, "If the provider reaches callfold through a proxy or tunnel, create one with --public-url instead.")
	}
	_, err = fmt.Fprintln(term.Out, link)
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
	JSON   bool   `help:"Print JSON."`
}

func (c *webhooksListCommand) Run(ctx context.Context, term *Terminal) error {
	store, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	webhooks, err := auth.ListWebhooks(ctx, store, c.Tenant)
	if err != nil {
		return err
	}
	if c.JSON {
		text, err := json.Marshal(map[string][]records.Webhook{"webhooks": webhooks}, json.Deterministic(true))
		if err == nil {
			_, err = fmt.Fprintf(term.Out, "%s\n", text)
		}
		return err
	}
	var rows [][]string
	for _, w := range webhooks {
		state, settings := "active", []string{w.Zone, w.Currency}
		if w.RevokedAt != nil {
			state = "revoked"
		}
		if w.HangupOnly {
			settings = append(settings, "hangup-only")
		}
		for _, name := range slices.Sorted(maps.Keys(w.Labels)) {
			settings = append(settings, name+"="+w.Labels[name])
		}
		settings = slices.DeleteFunc(settings, func(s string) bool { return s == "" })
		rows = append(rows, []string{
			w.ID, w.Provider, cmp.Or(w.Tenant, "(platform)"), w.PublicURL, strings.Join(settings, ", "), w.CreatedAt.UTC().Format(time.DateOnly), state,
		})
	}
	return printTable(term.Out, []string{"id", "provider", "tenant", "public url", "settings", "created", "state"}, rows)
}

type webhooksRevokeCommand struct {
	database
	ID string `arg:"" help:"The id that create and list show."`
}

func (c *webhooksRevokeCommand) Run(ctx context.Context, term *Terminal) error {
	store, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := auth.RevokeWebhook(ctx, store, "", c.ID, time.Now()); err != nil {
		return err
	}
	fmt.Fprintf(term.Err, "Revoked. Servers stop taking its requests within %v.\n", auth.ReloadEvery)
	return nil
}
