// Package auth knows who is asking: it issues and checks API keys, and says what each may do.
package auth

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Scope is one thing that a key may do.
type Scope string

// The scopes.
const (
	Report  Scope = "report"  // send reports
	Read    Scope = "read"    // read calls and metrics
	Costs   Scope = "costs"   // see costs, and filter on them
	Metrics Scope = "metrics" // define custom metrics
	Admin   Scope = "admin"   // manage keys, webhooks, views and BI logins
)

// Scopes lists every scope.
var Scopes = []Scope{Report, Read, Costs, Metrics, Admin}

// A Principal is the holder of a key.
type Principal struct {
	KeyID string
	// Tenant is empty for a platform key, which acts for every tenant.
	Tenant string
	Scopes []Scope
	// ExpiresAt is nil for a key that lasts until it is revoked.
	ExpiresAt *time.Time
}

// Platform reports whether the principal acts for every tenant.
func (p *Principal) Platform() bool { return p.Tenant == "" }

// Has reports whether the principal holds the scope.
func (p *Principal) Has(s Scope) bool { return slices.Contains(p.Scopes, s) }

// Within returns the tenant that a request naming `named` covers. It is empty, meaning all
// tenants, only for a platform key that names none.
func (p *Principal) Within(named string) (string, error) {
	switch {
	case p.Platform():
		return named, nil
	case named == "" || named == p.Tenant:
		return p.Tenant, nil
	default:
		return "", problem.New(problem.Denied, "this key acts only for the tenant %q", p.Tenant)
	}
}

// For is Within for requests that need exactly one tenant.
func (p *Principal) For(named string) (string, error) {
	if p.Platform() && named == "" {
		return "", problem.New(problem.Invalid, "a platform key must name the tenant")
	}
	return p.Within(named)
}

// Keys checks at most limit references to calls. An absent attempt stays 0.
func (p *Principal) Keys(refs []*pb.CallRef, limit int) ([]call.Key, error) {
	if len(refs) > limit {
		return nil, problem.New(problem.Invalid, "a request names at most %d calls; send several", limit)
	}
	keys := make([]call.Key, len(refs))
	for i, ref := range refs {
		tenant, err := p.For(ref.Tenant)
		if err != nil {
			return nil, err
		}
		if err := cmp.Or(call.CheckID("call_id", ref.CallId), call.CheckID("tenant", tenant)); err != nil {
			return nil, problem.New(problem.Invalid, "%s", err)
		}
		if ref.Attempt > call.MaxAttempt {
			return nil, problem.New(problem.Invalid, "attempt is above %d", call.MaxAttempt)
		}
		keys[i] = call.Key{Tenant: tenant, ID: ref.CallId, Attempt: ref.Attempt}
	}
	return keys, nil
}

var errNoKey = problem.New(problem.Unauthenticated, "send an API key as `Authorization: Bearer KEY`")

type principalKey struct{}

// With returns a context that carries the principal.
func With(ctx context.Context, p *Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// Holder returns the context's principal, whatever its scopes.
func Holder(ctx context.Context) (*Principal, error) {
	p, ok := ctx.Value(principalKey{}).(*Principal)
	if !ok {
		return nil, errNoKey
	}
	return p, nil
}

// Require returns the context's principal if it holds the scope.
func Require(ctx context.Context, s Scope) (*Principal, error) {
	p, err := Holder(ctx)
	if err != nil {
		return nil, err
	}
	if !p.Has(s) {
		return nil, problem.New(problem.Denied, "this key lacks the scope %q", s)
	}
	return p, nil
}
