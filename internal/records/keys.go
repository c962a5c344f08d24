package records

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// An APIKey is all that is kept of a key: the key itself is not.
type APIKey struct {
	ID   string
	Hash []byte
	// Tenant is empty for a platform key.
	Tenant               string
	Scopes               []string
	Name                 string
	CreatedAt            time.Time
	ExpiresAt, RevokedAt *time.Time
}

// AddKey stores a new key.
func (s *Store) AddKey(ctx context.Context, k APIKey) error {
	_, err := s.pool.Exec(ctx, `INSERT INTO callfold.api_keys (id, hash, tenant, scopes, name, created_at, expires_at)
		VALUES ($1, $2, nullif($3, ''), $4, $5, $6, $7)`, k.ID, k.Hash, k.Tenant, k.Scopes, k.Name, k.CreatedAt, k.ExpiresAt)
	return failure("storing a key", err)
}

// Keys returns a tenant's keys or, for "", all: revoked and expired ones too, the oldest first.
func (s *Store) Keys(ctx context.Context, tenant string) ([]APIKey, error) {
	rows, _ := s.pool.Query(ctx, `SELECT id, hash, coalesce(tenant, ''), scopes, name, created_at, expires_at, revoked_at
		FROM callfold.api_keys WHERE $1 IN ('', tenant) ORDER BY created_at, id`, tenant)
	keys, err := pgx.CollectRows(rows, pgx.RowToStructByPos[APIKey])
	return keys, failure("reading keys", err)
}

// RevokeKey revokes a key, if it is the tenant's or tenant is empty, and reports whether there is one.
func (s *Store) RevokeKey(ctx context.Context, tenant, id string, now time.Time) (bool, error) {
	tag, err := s.pool.Exec(ctx, `UPDATE callfold.api_keys SET revoked_at = coalesce(revoked_at, $3)
		WHERE id = $2 AND $1 IN ('', tenant)`, tenant, id, now)
	return tag.RowsAffected() > 0, failure("revoking a key", err)
}
