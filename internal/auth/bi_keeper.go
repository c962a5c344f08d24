package auth

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/wait"
	"github.com/callfold/callfold/mviews"
)

const (
	// biKeepEvery bounds how long a change waits to be applied, and biRetry is the pause after a failure.
	biKeepEvery, biRetry = 500 * time.Millisecond, 5 * time.Second
	// biRecheck is how soon a ClickHouse that has lost its users gets them back.
	biRecheck = 10 * time.Minute
)

// wanted says what ClickHouse should have of a login.
func wanted(l records.BILogin, now time.Time) mviews.BILogin {
	ended := l.RevokedAt != nil || expired(l.ExpiresAt, now)
	return mviews.BILogin{
		User: l.User, Hash: l.Hash, Tenant: l.Tenant, Costs: l.Costs, ExpiresAt: l.ExpiresAt,
		Ended: ended, Applied: l.Present != nil && *l.Present != ended,
	}
}

// A BIKeeper keeps ClickHouse's BI logins in step with those in PostgreSQL. Any number may run at once.
type BIKeeper struct {
	Store  *records.Store
	Views  *mviews.Store
	Limits mviews.BILimits
	Now    func() time.Time
	// Apply returns once ClickHouse has the access in force.
	Apply func(context.Context, mviews.BIAccess) error
}

// Access describes the logins as they should be now.
func (k *BIKeeper) Access(ctx context.Context) (mviews.BIAccess, error) {
	logins, err := k.Store.BILogins(ctx, "")
	access := mviews.BIAccess{Database: k.Views.Database(), Limits: k.Limits}
	for _, l := range logins {
		access.Logins = append(access.Logins, wanted(l, k.Now()))
	}
	return access, err
}

// Sync applies the logins, and then records that it has. A repeat is harmless.
func (k *BIKeeper) Sync(ctx context.Context) error {
	return k.Store.Exclusive(ctx, records.LockBI, func() error {
		access, err := k.Access(ctx)
		if err != nil {
			return err
		}
		if err := k.Apply(ctx, access); err != nil {
			return err
		}
		var created, dropped []string
		for _, l := range access.Logins {
			if !l.Applied && l.Ended {
				dropped = append(dropped, l.User)
			} else if !l.Applied {
				created = append(created, l.User)
			}
		}
		return errors.Join(k.Store.NoteBILogins(ctx, created, true), k.Store.NoteBILogins(ctx, dropped, false))
	})
}

// Run applies each creation, revocation and expiry until ctx ends. While there has never been a login it asks
// nothing of ClickHouse, so those who use none need no right to manage users.
func (k *BIKeeper) Run(ctx context.Context) error {
	var synced time.Time
	var hasViews bool
	step := func() error {
		access, err := k.Access(ctx)
		pending := slices.ContainsFunc(access.Logins, func(l mviews.BILogin) bool { return !l.Applied })
		if err != nil || len(access.Logins) == 0 || !pending && time.Since(synced) < biRecheck {
			return err
		}
		if !hasViews {
			if err := k.Store.Exclusive(ctx, records.LockBI, func() error { return k.Views.CreateBIViews(ctx) }); err != nil {
				return err
			}
			hasViews = true
		}
		if err = k.Sync(ctx); err == nil || errors.Is(err, mviews.ErrUsersInFile) {
			synced = time.Now()
		}
		return err
	}
	return wait.Every(ctx, biKeepEvery, nil, "applying BI logins", func(context.Context) error {
		err := step()
		if err != nil && wait.For(ctx, biRetry) == nil && !errors.Is(err, mviews.ErrUsersInFile) {
			return err
		}
		return nil
	})
}
