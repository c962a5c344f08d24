package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"slices"
	"strings"
	"time"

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
	// ExpiresAt is nil for a key that lasts until it is revoked.
	ExpiresAt *time.Time
}

// A key is this, its id, an underscore and its secret.
const keyPrefix = "cf_"

// KeyID returns the public part of a key.
func KeyID(key string) string {
	id, _, _ := strings.Cut(strings.TrimPrefix(key, keyPrefix), "_")
	return id
}

// CreateKey stores a new key and returns it. Only its hash is kept, so it cannot be shown again.
// A key has 130 random bits, which is why a fast hash is enough.
func CreateKey(ctx context.Context, store *records.Store, spec KeySpec, now time.Time) (string, error) {
	if spec.Tenant != "" {
		if err := call.CheckID("the tenant", spec.Tenant); err != nil {
			return "", problem.New(problem.Invalid, "%s", err)
		}
	}
	switch {
	case len(spec.Scopes) == 0:
		return "", problem.New(problem.Invalid, "a key needs at least one of the scopes %v", Scopes)
	case len(spec.Name) > call.MaxIDBytes:
		return "", problem.New(problem.Invalid, "a key's name is at most %d bytes", call.MaxIDBytes)
	case expired(spec.ExpiresAt, now):
		return "", problem.New(problem.Invalid, "the key would have expired already")
	}
	stored := records.APIKey{
		ID: strings.ToLower(rand.Text()[:10]), Tenant: spec.Tenant, Name: call.Clean(spec.Name), CreatedAt: now, ExpiresAt: spec.ExpiresAt,
	}
	for _, s := range slices.Compact(slices.Sorted(slices.Values(spec.Scopes))) {
		if !slices.Contains(Scopes, s) {
			return "", problem.New(problem.Invalid, "there is no scope %.64q; the scopes are %v", s, Scopes)
		}
		stored.Scopes = append(stored.Scopes, string(s))
	}
	key := keyPrefix + stored.ID + "_" + rand.Text()
	hash := sha256.Sum256([]byte(key))
	stored.Hash = hash[:]
	return key, store.AddKey(ctx, stored)
}

func expired(at *time.Time, now time.Time) bool { return at != nil && !at.After(now) }

func scopesOf(names []string) (scopes []Scope) {
	for _, name := range names {
		scopes = append(scopes, Scope(name))
	}
	return scopes
}

// ReloadEvery bounds how long a revoked key goes on working.
const ReloadEvery = 2 * time.Second

// A Keyring checks keys against a copy in memory, so that reports are taken while PostgreSQL is down.
type Keyring struct{ *mirror[knownKey] }

type knownKey struct {
	holder Principal
	hash   []byte
}

// NewKeyring loads the keys.
func NewKeyring(ctx context.Context, store *records.Store) (*Keyring, error) {
	m, err := newMirror(ctx, "API keys", func(ctx context.Context) (map[digest]*knownKey, error) {
		stored, err := store.Keys(ctx, "")
		keys := make(map[digest]*knownKey, len(stored))
		for _, k := range stored {
			if k.RevokedAt == nil {
				keys[sha256.Sum256([]byte(k.ID))] = &knownKey{
					Principal{KeyID: k.ID, Tenant: k.Tenant, Scopes: scopesOf(k.Scopes), ExpiresAt: k.ExpiresAt}, k.Hash,
				}
			}
		}
		return keys, err
	})
	return &Keyring{m}, err
}

var errBadKey = problem.New(problem.Unauthenticated, "the API key is unknown, expired or revoked; `callfold keys create` makes one")

// Authenticate returns the holder of the key or read token in an Authorization header.
func (k *Keyring) Authenticate(ctx context.Context, header string) (*Principal, error) {
	scheme, key, _ := strings.Cut(header, " ")
	switch key = strings.TrimSpace(key); {
	case !strings.EqualFold(scheme, "Bearer") || key == "":
		return nil, errNoKey
	case strings.HasPrefix(key, tokenPrefix):
		return k.openToken(ctx, key, time.Now())
	case !strings.HasPrefix(key, keyPrefix):
		return nil, errBadKey
	}
	known, err := k.current(ctx, KeyID(key), time.Now())
	if err != nil {
		return nil, err
	}
	if hash := sha256.Sum256([]byte(key)); subtle.ConstantTimeCompare(hash[:], known.hash) != 1 {
		return nil, errBadKey
	}
	return &known.holder, nil
}

// current returns the key with this id, unless it is revoked or has expired.
func (k *Keyring) current(ctx context.Context, id string, now time.Time) (*knownKey, error) {
	known, err := k.find(ctx, id)
	if err == nil && (known == nil || expired(known.holder.ExpiresAt, now)) {
		err = errBadKey
	}
	return known, err
}
