package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
)

// A KeySpec describes a key to create.
type KeySpec struct {
	// Tenant is empty for a platform key.
	Tenant string
	Scopes []Scope
	Name   string
}

// CreateKey stores a new key and returns it. Only its hash is kept, so it cannot be shown again.
// A key is 130 random bits, which is why a fast hash is enough.
func CreateKey(ctx context.Context, store *records.Store, spec KeySpec, now time.Time) (string, error) {
	if spec.Tenant != "" {
		if err := call.CheckID("the tenant", spec.Tenant); err != nil {
			return "", problem.New(problem.Invalid, "%s", err)
		}
	}
	stored := records.APIKey{ID: strings.ToLower(rand.Text()[:10]), Tenant: spec.Tenant, Name: call.Clean(spec.Name), CreatedAt: now}
	for _, s := range spec.Scopes {
		if !slices.Contains(Scopes, s) {
			return "", problem.New(problem.Invalid, "there is no scope %q; the scopes are %v", s, Scopes)
		}
		stored.Scopes = append(stored.Scopes, string(s))
	}
	if len(stored.Scopes) == 0 {
		return "", problem.New(problem.Invalid, "a key needs at least one of the scopes %v", Scopes)
	}
	key := "cf_" + stored.ID + "_" + rand.Text()
	hash := sha256.Sum256([]byte(key))
	stored.Hash = hash[:]
	return key, store.AddKey(ctx, stored)
}

// ReloadEvery bounds how long a revoked key goes on working.
const ReloadEvery = 2 * time.Second

// A Keyring checks keys against a copy in memory, so that reports are taken while PostgreSQL is down.
type Keyring struct {
	store *records.Store
	keys  atomic.Pointer[map[[sha256.Size]byte]*Principal]
	// An unknown key may have been made a moment ago, so it causes a reload, but only so often.
	misses  *rate.Limiter
	reloads singleflight.Group
}

// NewKeyring loads the keys.
func NewKeyring(ctx context.Context, store *records.Store) (*Keyring, error) {
	k := &Keyring{store: store, misses: rate.NewLimiter(5, 20)}
	return k, k.reload(ctx)
}

// Run keeps the copy fresh until ctx ends.
func (k *Keyring) Run(ctx context.Context) error {
	for tick, failing := time.Tick(ReloadEvery), false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		err := k.refresh(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("keeping the last copy of the API keys", "error", err)
		}
		failing = err != nil
	}
}

// refresh runs one reload at a time, so that an older copy never replaces a newer.
func (k *Keyring) refresh(ctx context.Context) error {
	_, err, _ := k.reloads.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ReloadEvery)
		defer cancel()
		return nil, k.reload(ctx)
	})
	return err
}

func (k *Keyring) reload(ctx context.Context) error {
	stored, err := k.store.Keys(ctx)
	if err != nil {
		return err
	}
	keys := make(map[[sha256.Size]byte]*Principal, len(stored))
	for _, key := range stored {
		if key.RevokedAt == nil {
			p := &Principal{KeyID: key.ID, Tenant: key.Tenant}
			for _, s := range key.Scopes {
				p.Scopes = append(p.Scopes, Scope(s))
			}
			keys[[sha256.Size]byte(key.Hash)] = p
		}
	}
	k.keys.Store(&keys)
	return nil
}

// Authenticate returns the holder of the key in an Authorization header.
func (k *Keyring) Authenticate(ctx context.Context, header string) (*Principal, error) {
	scheme, key, _ := strings.Cut(header, " ")
	if key = strings.TrimSpace(key); !strings.EqualFold(scheme, "Bearer") || key == "" {
		return nil, errNoKey
	}
	hash := sha256.Sum256([]byte(key))
	// Twice, since the first may join a reload that began before the key was made.
	for reloads := 0; ; reloads++ {
		if p := (*k.keys.Load())[hash]; p != nil {
			return p, nil
		}
		if reloads == 2 || !k.misses.Allow() || k.refresh(ctx) != nil {
			return nil, problem.New(problem.Unauthenticated, "the API key is unknown, expired or revoked; `callfold keys create` makes one")
		}
	}
}
