package auth

import "context"

// Holder returns the context's principal, whatever its scopes.
func Holder(ctx context.Context) (*Principal, error) {
	p, ok := ctx.Value(principalKey{}).(*Principal)
	if !ok {
		return nil, errNoKey
	}
	return p, nil
}
