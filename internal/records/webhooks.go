package records

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// WebhookSettings say how to read what arrives at a webhook. None of them is secret.
type WebhookSettings struct {
	Provider string
	// Tenant is empty for a platform webhook, whose URL names one at each use.
	Tenant string
	// PublicURL is where the provider reaches callfold, without the webhook's own path.
	PublicURL string
	// Zone and Currency are those of the provider's account, or empty.
	Zone       string
	Currency   string
	Labels     map[string]string
	HangupOnly bool
	// ExpiresAt is nil for a webhook that lasts until it is revoked.
	ExpiresAt *time.Time
}

// A Webhook is all that is kept of a provider's URL: the token that it ends in is not.
type Webhook struct {
	ID           string
	TokenHash    []byte
	SealedSecret []byte
	WebhookSettings
	CreatedAt time.Time
	RevokedAt *time.Time
}

var addWebhook, listWebhooks, revokeWebhook = statement("add_webhook"), statement("list_webhooks"), statement("revoke_webhook")

// AddWebhook stores a new webhook.
func (s *Store) AddWebhook(ctx context.Context, w Webhook) error {
	_, err := s.pool.Exec(ctx, addWebhook, w.ID, w.TokenHash, w.SealedSecret, w.Provider, w.Tenant,
		w.PublicURL, w.Zone, w.Currency, w.Labels, w.HangupOnly, w.ExpiresAt, w.CreatedAt)
	return failure("storing a webhook", err)
}

// Webhooks returns a tenant's webhooks, or all if tenant is empty: revoked ones too, the oldest first.
func (s *Store) Webhooks(ctx context.Context, tenant string) ([]Webhook, error) {
	rows, _ := s.pool.Query(ctx, listWebhooks, tenant)
	webhooks, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Webhook])
	return webhooks, failure("reading webhooks", err)
}

// RevokeWebhook revokes a webhook and erases its secret, if it is the tenant's or tenant is empty.
// It reports whether there is one. A repeat changes nothing.
func (s *Store) RevokeWebhook(ctx context.Context, tenant, id string, now time.Time) (bool, error) {
	tag, err := s.pool.Exec(ctx, revokeWebhook, tenant, id, now)
	return tag.RowsAffected() > 0, failure("revoking a webhook", err)
}
