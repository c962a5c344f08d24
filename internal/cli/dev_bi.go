package cli

import (
	"context"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// addBI has a login ready, and applies later changes through users.xml, which restarts ClickHouse.
func (d *devRun) addBI(ctx context.Context) error {
	limits, err := d.config.BI.Limits()
	if err != nil {
		return err
	}
	// Its connections last as long as dev does.
	views, err := mviews.Open(d.config.ClickHouseURL)
	if err != nil {
		return err
	}
	keeper := &auth.BIKeeper{Store: d.store, Views: views, Limits: limits, Now: time.Now, Apply: func(ctx context.Context, access mviews.BIAccess) error {
		return d.stack.ClickHouse.SetUsers(ctx, []byte(access.XML()))
	}}
	login, err := d.biLogin(ctx)
	if err != nil {
		return err
	}
	if err := views.CreateBIViews(ctx); err != nil {
		return err
	}
	address := url.URL{Scheme: "http", User: login, Host: d.stack.ClickHouse.HTTPAddr(), Path: "/", RawQuery: "database=" + views.Database()}
	d.variables = append(d.variables, variable{"CALLFOLD_BI_URL", address.String()})
	d.jobs = append(d.jobs, func(ctx context.Context) error {
		defer views.Close()
		return keeper.Run(ctx)
	})
	return keeper.Sync(ctx)
}

// biLogin keeps the same login from one run to the next, unless it was revoked.
func (d *devRun) biLogin(ctx context.Context) (*url.Userinfo, error) {
	const userName, passwordName = "CALLFOLD_BI_USER", "CALLFOLD_BI_PASSWORD"
	file := filepath.Join(d.dir, "bi-login")
	saved, err := readEnv(file)
	if err != nil {
		return nil, err
	}
	ctx, bi := auth.With(ctx, &auth.Principal{Tenant: devTenant, Scopes: auth.Scopes}), &auth.BI{Store: d.store, Now: time.Now}
	known, err := bi.ListBILogins(ctx, new(pb.ListBILoginsRequest))
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(known.Logins, func(l *pb.BILogin) bool { return l.User == saved[userName] && l.RevokedAt == nil }) {
		return url.UserPassword(saved[userName], saved[passwordName]), nil
	}
	res, err := bi.CreateBILogin(ctx, &pb.CreateBILoginRequest{Costs: true, Name: "dev", NoWait: true})
	if err != nil {
		return nil, err
	}
	return url.UserPassword(res.Login.User, res.Password), writeEnv(file, []variable{{userName, res.Login.User}, {passwordName, res.Password}})
}
