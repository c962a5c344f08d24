package auth

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// defaultTokenLife outlasts a visit to a page, and little more.
const defaultTokenLife = 15 * time.Minute

// Service implements callfold.v1.AdminService.
type Service struct {
	Store *records.Store
	Keys  *Keyring
	Now   func() time.Time
}

// Administer checks that the caller is an admin of the named tenant and holds the other scopes, which it is
// about to give out. The tenant returned is empty only for a platform key that names none.
func Administer(ctx context.Context, named string, giving ...Scope) (*Principal, string, error) {
	p, err := Require(ctx, Admin)
	if err != nil {
		return nil, "", err
	}
	for _, s := range giving {
		if !p.Has(s) {
			return nil, "", problem.New(problem.Denied, "this key lacks the scope %.64q, so it cannot give it out", s)
		}
	}
	tenant, err := p.Within(named)
	if err == nil && call.Clean(tenant) != tenant {
		err = problem.New(problem.Invalid, "the tenant holds NUL or invalid UTF-8")
	}
	return p, tenant, err
}

// Bound returns the earlier of an asked expiry, which may be nil, and the principal's own.
func (p *Principal) Bound(asked *timestamppb.Timestamp) *time.Time {
	if asked == nil || (p.ExpiresAt != nil && p.ExpiresAt.Before(asked.AsTime())) {
		return p.ExpiresAt
	}
	return new(asked.AsTime())
}

func optionalTime(t *time.Time) *timestamppb.Timestamp {
	if t == nil {
		return nil
	}
	return timestamppb.New(*t)
}

// CreateKey returns a new key.
func (s *Service) CreateKey(ctx context.Context, req *pb.CreateKeyRequest) (*pb.CreateKeyResponse, error) {
	scopes := scopesOf(req.Scopes)
	if scopes == nil {
		scopes = []Scope{Report, Read}
	}
	p, tenant, err := Administer(ctx, req.Tenant, scopes...)
	switch {
	case err != nil:
		return nil, err
	case req.Platform && !p.Platform():
		return nil, problem.New(problem.Denied, "only a platform key can create another")
	case req.Platform != (tenant == ""):
		return nil, problem.New(problem.Invalid, "set either tenant or platform")
	}
	key, err := CreateKey(ctx, s.Store, KeySpec{Tenant: tenant, Scopes: scopes, Name: req.Name, ExpiresAt: p.Bound(req.ExpiresAt)}, s.Now())
	return &pb.CreateKeyResponse{Id: KeyID(key), Key: key}, err
}

// ListKeys describes keys.
func (s *Service) ListKeys(ctx context.Context, req *pb.ListKeysRequest) (*pb.ListKeysResponse, error) {
	_, tenant, err := Administer(ctx, req.Tenant)
	if err != nil {
		return nil, err
	}
	keys, err := s.Store.Keys(ctx, tenant)
	res := new(pb.ListKeysResponse)
	for _, k := range keys {
		res.Keys = append(res.Keys, &pb.KeyInfo{
			Id: k.ID, Tenant: k.Tenant, Scopes: k.Scopes, Name: k.Name,
			CreatedAt: timestamppb.New(k.CreatedAt), ExpiresAt: optionalTime(k.ExpiresAt), RevokedAt: optionalTime(k.RevokedAt),
		})
	}
	return res, err
}

// RevokeKey ends a key.
func (s *Service) RevokeKey(ctx context.Context, req *pb.RevokeRequest) (*pb.RevokeResponse, error) {
	_, tenant, err := Administer(ctx, "")
	if err != nil {
		return nil, err
	}
	found, err := s.Store.RevokeKey(ctx, tenant, call.Clean(req.Id), s.Now())
	if err == nil && !found {
		err = problem.New(problem.NotFound, "there is no key with that id; `callfold keys list` shows them")
	}
	return new(pb.RevokeResponse), err
}

// CreateReadToken returns a read token.
func (s *Service) CreateReadToken(ctx context.Context, req *pb.CreateReadTokenRequest) (*pb.ReadToken, error) {
	giving := []Scope{Read}
	if req.Costs {
		giving = append(giving, Costs)
	}
	p, tenant, err := Administer(ctx, req.Tenant, giving...)
	life := cmp.Or(time.Duration(req.TtlSeconds)*time.Second, defaultTokenLife)
	switch {
	case err != nil:
		return nil, err
	case tenant == "":
		return nil, problem.New(problem.Invalid, "a read token is for one tenant; name it")
	case life > MaxTokenLife:
		return nil, problem.New(problem.Invalid, "ttl_seconds is at most %.0f", MaxTokenLife.Seconds())
	}
	now := s.Now()
	expires := p.Bound(timestamppb.New(now.Add(life)))
	token, err := s.Keys.issueToken(ctx, claims{Key: p.KeyID, Tenant: tenant, Costs: req.Costs, Expires: *expires}, now)
	return &pb.ReadToken{Token: token, ExpiresAt: optionalTime(expires)}, err
}

// CreateWebhook returns a new webhook's URL.
func (s *Service) CreateWebhook(ctx context.Context, req *pb.CreateWebhookRequest) (*pb.CreateWebhookResponse, error) {
	asked := req.GetSettings()
	p, tenant, err := Administer(ctx, asked.GetTenant(), Report)
	if err != nil {
		return nil, err
	}
	id, link, err := CreateWebhook(ctx, s.Store, records.WebhookSettings{
		Provider: asked.GetProvider(), Tenant: tenant, PublicURL: asked.GetPublicUrl(), Zone: asked.GetZone(), Currency: asked.GetCurrency(),
		Labels: asked.GetLabels(), HangupOnly: asked.GetHangupOnly(), ExpiresAt: p.Bound(asked.GetExpiresAt()),
	}, req.Secret, s.Now())
	return &pb.CreateWebhookResponse{Id: id, Url: link}, err
}

// ListWebhooks describes webhooks.
func (s *Service) ListWebhooks(ctx context.Context, req *pb.ListWebhooksRequest) (*pb.ListWebhooksResponse, error) {
	_, tenant, err := Administer(ctx, req.Tenant)
	if err != nil {
		return nil, err
	}
	webhooks, err := s.Store.Webhooks(ctx, tenant)
	res := new(pb.ListWebhooksResponse)
	for _, w := range webhooks {
		res.Webhooks = append(res.Webhooks, &pb.WebhookInfo{
			Id: w.ID, CreatedAt: timestamppb.New(w.CreatedAt), RevokedAt: optionalTime(w.RevokedAt),
			Settings: &pb.WebhookSettings{
				Provider: w.Provider, Tenant: w.Tenant, PublicUrl: w.PublicURL, Zone: w.Zone, Currency: w.Currency,
				Labels: w.Labels, HangupOnly: w.HangupOnly, ExpiresAt: optionalTime(w.ExpiresAt),
			},
		})
	}
	return res, err
}

// RevokeWebhook ends a webhook.
func (s *Service) RevokeWebhook(ctx context.Context, req *pb.RevokeRequest) (*pb.RevokeResponse, error) {
	_, tenant, err := Administer(ctx, "")
	if err != nil {
		return nil, err
	}
	return new(pb.RevokeResponse), RevokeWebhook(ctx, s.Store, tenant, req.Id, s.Now())
}
