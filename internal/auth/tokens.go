package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/callfold/callfold/internal/problem"
)

// A read token is this, its claims, a dot, and their HMAC under the hash of the key that issued it.
// Nothing is stored, so a platform can issue one for every page view, and revoking the key ends them all.
const tokenPrefix = "cft_"

// MaxTokenLife is the longest that a read token lasts.
const MaxTokenLife = 24 * time.Hour

type claims struct {
	Key     string    `json:"key"`
	Tenant  string    `json:"tenant"`
	Costs   bool      `json:"costs,omitzero"`
	Expires time.Time `json:"expires"`
}

var errBadToken = problem.New(problem.Unauthenticated, "the read token is not valid, or has expired; ask for another")

func sign(key *knownKey, body string) string {
	mac := hmac.New(sha256.New, key.hash)
	mac.Write([]byte(body))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (k *Keyring) issueToken(ctx context.Context, c claims, now time.Time) (string, error) {
	key, err := k.current(ctx, c.Key, now)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(c)
	body := tokenPrefix + base64.RawURLEncoding.EncodeToString(text)
	return body + "." + sign(key, body), err
}

func (k *Keyring) openToken(ctx context.Context, token string, now time.Time) (*Principal, error) {
	body, signature, _ := strings.Cut(token, ".")
	text, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(body, tokenPrefix))
	var c claims
	if err != nil || json.Unmarshal(text, &c) != nil || !c.Expires.After(now) {
		return nil, errBadToken
	}
	key, err := k.current(ctx, c.Key, now)
	if err != nil {
		return nil, err
	}
	// The claims are held against the key again, so that even its stored hash gives no more than the key could issue.
	tenant, err := key.holder.For(c.Tenant)
	if err != nil || !hmac.Equal([]byte(signature), []byte(sign(key, body))) || !key.holder.Has(Read) || !key.holder.Has(Admin) {
		return nil, errBadToken
	}
	p := &Principal{KeyID: c.Key, Tenant: tenant, Scopes: []Scope{Read}, ExpiresAt: &c.Expires}
	if c.Costs && key.holder.Has(Costs) {
		p.Scopes = append(p.Scopes, Costs)
	}
	return p, nil
}
