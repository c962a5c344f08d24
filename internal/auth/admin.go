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

// administer checks that the caller is an admin of the named tenant and holds the other scopes, which it is
// about to give out. The tenant returned is empty only for a platform key that names none.
func administer(ctx context.Context, named string, giving ...Scope) (*Principal, string, error) {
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
	if err == nil && tenant != "" {
		if err := call.CheckID("the tenant", tenant); err != nil {
			return nil, "", problem.New(problem.Invalid, "%s", err)
		}
	}
	return p, tenant, err
}

// reading lists the scopes that a read token or a BI login amounts to.
func reading(costs bool) []Scope {
	if costs {
		return []Scope{Read, Costs}
	}
	return []Scope{Read}
}

// administerFor is administer for creating what is either one tenant's or, asked for by name, the platform's.
func administerFor(ctx context.Context, named string, platform bool, giving ...Scope) (*Principal, string, error) {
	p, tenant, err := administer(ctx, named, giving...)
	switch {
	case err != nil:
		return nil, "", err
	case platform && !p.Platform():
		return nil, "", problem.New(problem.Denied, "only a platform key can give access to every tenant")
	case platform != (tenant == ""):
		return nil, "", problem.New(problem.Invalid, "set either tenant or platform")
	}
	return p, tenant, nil
}

// bound returns the earlier of an asked expiry, which may be nil, and the principal's own.
func (p *Principal) bound(asked *timestamppb.Timestamp) (*time.Time, error) {
	switch {
	case asked != nil && !asked.IsValid():
		return nil, problem.New(problem.Invalid, "expires_at is no valid time")
	case asked == nil || (p.ExpiresAt != nil && p.ExpiresAt.Before(asked.AsTime())):
		return p.ExpiresAt, nil
	}
	return new(asked.AsTime()), nil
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
	p, tenant, err := administerFor(ctx, req.Tenant, req.Platform, scopes...)
	if err != nil {
		return nil, err
	}
	expires, err := p.bound(req.ExpiresAt)
	if err != nil {
		return nil, err
	}
	key, err := CreateKey(ctx, s.Store, KeySpec{Tenant: tenant, Scopes: scopes, Name: req.Name, ExpiresAt: expires}, s.Now())
	return &pb.CreateKeyResponse{Id: KeyID(key), Key: key}, err
}

// ListKeys describes keys.
func (s *Service) ListKeys(ctx context.Context, req *pb.ListKeysRequest) (*pb.ListKeysResponse, error) {
	_, tenant, err := administer(ctx, req.Tenant)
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
	_, tenant, err := administer(ctx, "")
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
	p, tenant, err := administer(ctx, req.Tenant, reading(req.Costs)...)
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
	expires, err := p.bound(timestamppb.New(now.Add(life)))
	if err != nil {
		return nil, err
	}
	token, err := s.Keys.issueToken(ctx, claims{Key: p.KeyID, Tenant: tenant, Costs: req.Costs, Expires: *expires}, now)
	return &pb.ReadToken{Token: token, ExpiresAt: optionalTime(expires)}, err
}

// CreateWebhook returns a new webhook's URL.
func (s *Service) CreateWebhook(ctx context.Context, req *pb.CreateWebhookRequest) (*pb.CreateWebhookResponse, error) {
	asked := req.GetSettings()
	p, tenant, err := administer(ctx, asked.GetTenant(), Report)
	if err != nil {
		return nil, err
	}
	expires, err := p.bound(asked.GetExpiresAt())
	if err != nil {
		return nil, err
	}
	id, link, err := CreateWebhook(ctx, s.Store, records.WebhookSettings{
		Provider: asked.GetProvider(), Tenant: tenant, PublicURL: asked.GetPublicUrl(), Zone: asked.GetZone(), Currency: asked.GetCurrency(),
		Labels: asked.GetLabels(), HangupOnly: asked.GetHangupOnly(), ExpiresAt: expires,
	}, req.Secret, s.Now())
	return &pb.CreateWebhookResponse{Id: id, Url: link}, err
}

// ListWebhooks describes webhooks.
func (s *Service) ListWebhooks(ctx context.Context, req *pb.ListWebhooksRequest) (*pb.ListWebhooksResponse, error) {
	_, tenant, err := administer(ctx, req.Tenant)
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
	_, tenant, err := administer(ctx, "")
	if err != nil {
		return nil, err
	}
	return new(pb.RevokeResponse), RevokeWebhook(ctx, s.Store, tenant, req.Id, s.Now())
}
