package records

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
)

var addTenants = statement("add_tenants")

// Tenants lists every tenant that has had a call looked at by a writer.
func (s *Store) Tenants(ctx context.Context) ([]string, error) {
	rows, _ := s.pool.Query(ctx, "SELECT tenant FROM callfold.tenants ORDER BY tenant")
	tenants, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return tenants, failure("listing tenants", err)
}

// contactKeys returns the contact key of each key's tenant, and creates tenants on their first use.
func (s *Store) contactKeys(ctx context.Context, keys []call.Key) (map[string][]byte, error) {
	secrets := map[string][]byte{}
	var unknown []string
	for _, k := range keys {
		if _, seen := secrets[k.Tenant]; !seen {
			cached, ok := s.secrets.Load(k.Tenant)
			if secrets[k.Tenant], _ = cached.([]byte); !ok {
				unknown = append(unknown, k.Tenant)
			}
		}
	}
	if len(unknown) == 0 {
		return secrets, nil
	}
	if _, err := s.pool.Exec(ctx, addTenants, unknown); err != nil {
		return nil, failure("adding tenants", err)
	}
	var tenant string
	var secret []byte
	rows, _ := s.pool.Query(ctx, "SELECT tenant, contact_key FROM callfold.tenants WHERE tenant = ANY ($1::text[])", unknown)
	_, err := pgx.ForEachRow(rows, []any{&tenant, &secret}, func() error {
		secrets[tenant] = slices.Clone(secret)
		s.secrets.Store(tenant, secrets[tenant])
		return nil
	})
	return secrets, failure("reading tenants", err)
}
