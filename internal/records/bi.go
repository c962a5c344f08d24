package records

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// LockBI is held while BI logins are read and applied to ClickHouse.
	LockBI Lock = 70 + iota
	lockAddBI
)

// A BILogin is all that is kept of a BI login: its password is not.
type BILogin struct {
	User string
	Hash []byte
	// Tenant is empty for all tenants.
	Tenant               string
	Costs                bool
	Name                 string
	CreatedAt            time.Time
	ExpiresAt, RevokedAt *time.Time
	// Present is whether ClickHouse was last told to have the login, and nil until it is told anything.
	Present *bool
}

var addBILogin, listBILogins = statement("add_bi_login"), statement("list_bi_logins")

// AddBILoginIfRoom stores a new login, unless its tenant has `most` that work already.
func (s *Store) AddBILoginIfRoom(ctx context.Context, l BILogin, most int) (added bool, err error) {
	err = s.inTx(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1, $2)", classJob, int32(lockAddBI)); err != nil {
			return err
		}
		tag, err := tx.Exec(ctx, addBILogin, l.User, l.Hash, l.Tenant, l.Costs, l.Name, l.CreatedAt, l.ExpiresAt, most)
		added = tag.RowsAffected() > 0
		return err
	})
	return added, failure("storing a BI login", err)
}

// BILogins returns a tenant's logins or, for "", all: revoked and expired ones too, the oldest first.
func (s *Store) BILogins(ctx context.Context, tenant string) ([]BILogin, error) {
	rows, _ := s.pool.Query(ctx, listBILogins, tenant)
	logins, err := pgx.CollectRows(rows, pgx.RowToStructByPos[BILogin])
	return logins, failure("reading BI logins", err)
}

// RevokeBILogin revokes a login, if it is the tenant's or tenant is empty, and reports whether there is one.
func (s *Store) RevokeBILogin(ctx context.Context, tenant, user string, now time.Time) (bool, error) {
	tag, err := s.pool.Exec(ctx, `UPDATE callfold.bi_logins SET revoked_at = coalesce(revoked_at, $3)
		WHERE username = $2 AND $1 IN ('', tenant)`, tenant, user, now)
	return tag.RowsAffected() > 0, failure("revoking a BI login", err)
}

// NoteBILogins records that ClickHouse now has the users, or no longer has them.
func (s *Store) NoteBILogins(ctx context.Context, users []string, present bool) error {
	_, err := s.pool.Exec(ctx, "UPDATE callfold.bi_logins SET present = $2 WHERE username = ANY ($1::text[])", users, present)
	return failure("noting BI logins", err)
}
