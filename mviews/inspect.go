package mviews

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// Version returns ClickHouse's version, such as 26.7.3.1.
func (s *Store) Version(ctx context.Context) (version string, err error) {
	err = s.conn.QueryRow(ctx, "SELECT version()").Scan(&version)
	return version, failure("read the version", err)
}

// MissingGrants returns the statements that would give callfold's user what it needs and lacks.
func (s *Store) MissingGrants(ctx context.Context) (grants []string, err error) {
	var user string
	if err := s.conn.QueryRow(ctx, "SELECT currentUser()").Scan(&user); err != nil {
		return nil, failure("read the user's name", err)
	}
	needs := []string{"SELECT ON system.view_refreshes"}
	for _, privilege := range []string{"SELECT", "INSERT", "ALTER TABLE", "CREATE TABLE", "CREATE VIEW", "DROP TABLE", "DROP VIEW", "SYSTEM VIEWS"} {
		needs = append(needs, privilege+" ON "+identifier(s.layout.Database)+".*")
	}
	for _, need := range needs {
		var granted uint8
		if err := s.conn.QueryRow(ctx, "CHECK GRANT "+need).Scan(&granted); err != nil {
			return nil, failure("check a grant", err)
		}
		if granted == 0 {
			grants = append(grants, "GRANT "+need+" TO "+identifier(user)+";")
		}
	}
	return grants, nil
}

// A StalledView is one that no longer keeps up.
type StalledView struct {
	Name, Tenant string
	// Cause is why its last refresh failed. It is empty if someone stopped the view.
	Cause string
}

// Stalled lists the views whose refreshes fail or were stopped.
func (vs *Views) Stalled() (stalled []StalledView) {
	for _, table := range slices.Sorted(maps.Keys(vs.built)) {
		if b := vs.built[table]; b.exception != "" || b.status == "Disabled" {
			name, tenant := b.owner()
			cause, _, _ := strings.Cut(b.exception, "\n")
			if b.status == "Disabled" {
				cause = "" // stopping a view in mid-refresh leaves the error "cancelled"
			}
			stalled = append(stalled, StalledView{name, tenant, cause})
		}
	}
	return stalled
}
