package auth

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/providers"
	"github.com/callfold/callfold/internal/records"
)

// maxWebhookLabels keeps a webhook's labels within the room that adapters leave in a report.
const maxWebhookLabels = 32

// WebhookPath is the path of a webhook's URL.
func WebhookPath(provider, token string) string { return "/hooks/" + provider + "/" + token }

// CreateWebhook stores a new webhook and returns its id and URL. The URL cannot be shown again: only
// the hash of its token is kept, and secret, with which the provider signs, is encrypted under the token.
func CreateWebhook(ctx context.Context, store *records.Store, settings records.WebhookSettings, secret string, now time.Time) (id, link string, err error) {
	if err := checkWebhook(&settings, secret); err != nil {
		return "", "", problem.New(problem.Invalid, "%s", err)
	}
	if expired(settings.ExpiresAt, now) {
		return "", "", problem.New(problem.Invalid, "the webhook would have expired already")
	}
	token := rand.Text()
	seal, err := sealOf(token)
	if err != nil {
		return "", "", err
	}
	hash := sha256.Sum256([]byte(token))
	w := records.Webhook{
		ID: strings.ToLower(rand.Text()[:10]), TokenHash: hash[:], SealedSecret: seal.Seal(nil, nil, []byte(secret), nil),
		WebhookSettings: settings, CreatedAt: now,
	}
	return w.ID, w.PublicURL + WebhookPath(w.Provider, token), store.AddWebhook(ctx, w)
}

// sealOf returns the cipher of a webhook's secret. A carrier's secret can also place calls at the
// customer's expense, so the database alone must not reveal it.
func sealOf(token string) (cipher.AEAD, error) {
	key := sha256.Sum256([]byte("seal " + token))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// checkWebhook finds now whatever would fail each delivery later, and tidies the settings.
func checkWebhook(s *records.WebhookSettings, secret string) error {
	provider, ok := providers.Lookup(s.Provider)
	if !ok {
		return fmt.Errorf("there is no provider %q; the providers are %s", s.Provider, strings.Join(providers.Names(), ", "))
	}
	if s.Tenant != "" {
		if err := call.CheckID("the tenant", s.Tenant); err != nil {
			return err
		}
	}
	if _, err := time.LoadLocation(s.Zone); err != nil || s.Zone == "Local" {
		return fmt.Errorf("there is no time zone %q; use a name such as Asia/Kolkata", s.Zone)
	}
	if provider.NeedsZone && s.Zone == "" {
		return fmt.Errorf("%s writes times with no zone, so %w, such as Asia/Kolkata", s.Provider, providers.ErrNeedZone)
	}
	if s.Currency != "" {
		if s.Currency = providers.Currency(s.Currency); s.Currency == "" {
			return errors.New("the currency is not an ISO 4217 code such as USD")
		}
	}
	s.PublicURL = strings.TrimRight(s.PublicURL, "/")
	u, err := url.Parse(s.PublicURL)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(s.PublicURL, "?#") {
		return errors.New("the public URL must look like https://calls.example.com, with no login, query or fragment")
	}
	if len(s.Labels) > maxWebhookLabels {
		return fmt.Errorf("a webhook takes at most %d labels", maxWebhookLabels)
	}
	for name, value := range s.Labels {
		if err := call.CheckID("a label's name", name); err != nil {
			return err
		}
		if value == "" || len(value) > call.MaxLabelBytes || call.Clean(value) != value {
			return fmt.Errorf("the label %q needs 1 to %d bytes of UTF-8 text", name, call.MaxLabelBytes)
		}
	}
	return provider.CheckSecret(secret)
}

// RevokeWebhook stops a webhook within ReloadEvery. Unless tenant is empty, it must be that tenant's.
func RevokeWebhook(ctx context.Context, store *records.Store, tenant, id string, now time.Time) error {
	found, err := store.RevokeWebhook(ctx, tenant, call.Clean(id), now)
	if err == nil && !found {
		return problem.New(problem.NotFound, "there is no webhook with that id; `callfold webhooks list` shows them")
	}
	return err
}

// A Webhook is one that a request's token has opened.
type Webhook struct {
	records.WebhookSettings
	// Principal may send reports, and its KeyID is the webhook's id.
	Principal *Principal
	Location  *time.Location
	Secret    string

	sealed []byte
}

// Webhooks finds webhooks in a copy in memory, so that they work while PostgreSQL is down.
type Webhooks struct{ *mirror[Webhook] }

// NewWebhooks loads the webhooks.
func NewWebhooks(ctx context.Context, store *records.Store) (*Webhooks, error) {
	zones := map[string]*time.Location{"": nil} // loading one reads a file
	m, err := newMirror(ctx, "webhooks", func(ctx context.Context) (map[digest]*Webhook, error) {
		stored, err := store.Webhooks(ctx, "")
		webhooks := make(map[digest]*Webhook, len(stored))
		for _, w := range stored {
			if w.RevokedAt != nil {
				continue
			}
			if _, loaded := zones[w.Zone]; !loaded {
				// With a zone that this machine lacks, deliveries are refused with a message that says so.
				zones[w.Zone], _ = time.LoadLocation(w.Zone)
			}
			webhooks[digest(w.TokenHash)] = &Webhook{
				WebhookSettings: w.WebhookSettings, Location: zones[w.Zone], sealed: w.SealedSecret,
				Principal: &Principal{KeyID: w.ID, Tenant: w.Tenant, Scopes: []Scope{Report}},
			}
		}
		return webhooks, err
	})
	return &Webhooks{m}, err
}

// Open returns the webhook that a URL names, with its secret.
func (ws *Webhooks) Open(ctx context.Context, provider, token string) (Webhook, error) {
	found, err := ws.find(ctx, token)
	if err != nil {
		return Webhook{}, err
	}
	if found == nil || found.Provider != provider || expired(found.ExpiresAt, time.Now()) {
		return Webhook{}, problem.New(problem.NotFound, "this webhook is unknown, expired or revoked; `callfold webhooks create` makes one")
	}
	seal, err := sealOf(token)
	if err != nil {
		return Webhook{}, err
	}
	secret, err := seal.Open(nil, nil, found.sealed, nil)
	if err != nil {
		return Webhook{}, fmt.Errorf("decrypting the secret of the webhook %s: %w", found.Principal.KeyID, err)
	}
	opened := *found
	opened.Secret = string(secret)
	return opened, nil
}
