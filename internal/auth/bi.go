package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/wait"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// maxBILogins keeps a tenant from multiplying its limits by making more logins.
	maxBILogins = 20
	// biWait is how long a change waits for ClickHouse, and biPoll how often it looks.
	biWait, biPoll = 30 * time.Second, 50 * time.Millisecond
)

// BI implements callfold.v1.BIService. It writes only to PostgreSQL, from which a BIKeeper takes logins to ClickHouse.
type BI struct {
	Store *records.Store
	Now   func() time.Time
}

// CreateBILogin returns a new login.
func (b *BI) CreateBILogin(ctx context.Context, req *pb.CreateBILoginRequest) (*pb.CreateBILoginResponse, error) {
	p, tenant, err := administerFor(ctx, req.Tenant, req.Platform, reading(req.Costs)...)
	switch {
	case err != nil:
		return nil, err
	case len(req.Name) > call.MaxIDBytes:
		return nil, problem.New(problem.Invalid, "a login's name is at most %d bytes", call.MaxIDBytes)
	}
	expires, err := p.bound(req.ExpiresAt)
	if err != nil {
		return nil, err
	}
	// A password has 130 random bits, which is why a fast hash is enough.
	password := rand.Text()
	hash := sha256.Sum256([]byte(password))
	login := records.BILogin{
		User: "bi_" + strings.ToLower(rand.Text()[:12]), Hash: hash[:], Tenant: tenant, Costs: req.Costs,
		Name: call.Clean(req.Name), CreatedAt: b.Now(), ExpiresAt: expires,
	}
	if expired(login.ExpiresAt, login.CreatedAt) {
		return nil, problem.New(problem.Invalid, "the login would have expired already")
	}
	if added, err := b.Store.AddBILoginIfRoom(ctx, login, maxBILogins); err != nil {
		return nil, err
	} else if !added {
		return nil, problem.New(problem.Exhausted, "a tenant has at most %d BI logins; revoke one first", maxBILogins)
	}
	res := &pb.CreateBILoginResponse{Login: b.describe(login), Password: password}
	// The login exists now, so no failure may lose its password.
	if settled, err := b.await(ctx, tenant, login.User, req.NoWait); err == nil {
		res.Login = settled
	}
	return res, nil
}

// ListBILogins describes logins.
func (b *BI) ListBILogins(ctx context.Context, req *pb.ListBILoginsRequest) (*pb.ListBILoginsResponse, error) {
	_, tenant, err := administer(ctx, req.Tenant)
	if err != nil {
		return nil, err
	}
	logins, err := b.Store.BILogins(ctx, tenant)
	res := new(pb.ListBILoginsResponse)
	for _, l := range logins {
		res.Logins = append(res.Logins, b.describe(l))
	}
	return res, err
}

var errNoBILogin = problem.New(problem.NotFound, "there is no BI login with that user name; `callfold bi list` shows them")

// RevokeBILogin ends a login.
func (b *BI) RevokeBILogin(ctx context.Context, req *pb.RevokeBILoginRequest) (*pb.BILogin, error) {
	_, tenant, err := administer(ctx, "")
	if err != nil {
		return nil, err
	}
	if found, err := b.Store.RevokeBILogin(ctx, tenant, call.Clean(req.User), b.Now()); err != nil {
		return nil, err
	} else if !found {
		return nil, errNoBILogin
	}
	return b.await(ctx, tenant, req.User, req.NoWait)
}

// await describes a login once it is no longer pending, or when waiting has gone on too long.
func (b *BI) await(ctx context.Context, tenant, user string, noWait bool) (*pb.BILogin, error) {
	for deadline := time.Now().Add(biWait); ; {
		logins, err := b.Store.BILogins(ctx, tenant)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(logins, func(l records.BILogin) bool { return l.User == user })
		if i < 0 {
			return nil, errNoBILogin
		}
		if login := b.describe(logins[i]); !login.Pending || noWait || time.Now().After(deadline) {
			return login, nil
		}
		if err := wait.For(ctx, biPoll); err != nil {
			return nil, err
		}
	}
}

func (b *BI) describe(l records.BILogin) *pb.BILogin {
	return &pb.BILogin{
		User: l.User, Tenant: l.Tenant, Costs: l.Costs, Name: l.Name, Pending: !wanted(l, b.Now()).Applied,
		CreatedAt: timestamppb.New(l.CreatedAt), ExpiresAt: optionalTime(l.ExpiresAt), RevokedAt: optionalTime(l.RevokedAt),
	}
}
