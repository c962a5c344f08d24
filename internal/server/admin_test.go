package server_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestAKeyGivesOutOnlyWhatItHas(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	admin, inAnHour := pb.NewAdminServiceClient(e.Conn), timestamppb.New(time.Now().Add(time.Hour).Truncate(time.Second))
	made, err := admin.CreateKey(e.As(e.PlatformKey), &pb.CreateKeyRequest{Tenant: "acme", Scopes: []string{"admin", "read"}, ExpiresAt: inAnHour})
	if err != nil {
		t.Fatal(err)
	}
	acme := e.As(made.Key)
	for what, req := range map[string]*pb.CreateKeyRequest{
		"a platform key": {Platform: true, Scopes: []string{"read"}}, "another tenant": {Tenant: "other", Scopes: []string{"read"}}, "costs": {Scopes: []string{"costs"}},
	} {
		_, err := admin.CreateKey(acme, req)
		wantCode(t, what, err, codes.PermissionDenied)
	}
	_, err = admin.CreateReadToken(acme, &pb.CreateReadTokenRequest{Costs: true})
	wantCode(t, "a token with costs", err, codes.PermissionDenied)
	_, err = admin.CreateWebhook(acme, &pb.CreateWebhookRequest{Settings: &pb.WebhookSettings{Provider: "bolna", PublicUrl: e.Server.URL()}})
	wantCode(t, "a webhook without the scope report", err, codes.PermissionDenied)
	_, err = admin.RevokeKey(acme, &pb.RevokeRequest{Id: auth.KeyID(e.PlatformKey)})
	wantCode(t, "revoking the platform's key", err, codes.NotFound)

	if _, err := admin.CreateKey(acme, &pb.CreateKeyRequest{Scopes: []string{"read"}}); err != nil {
		t.Fatal(err)
	}
	listed, err := admin.ListKeys(acme, new(pb.ListKeysRequest))
	if err != nil || len(listed.Keys) != 2 || listed.Keys[1].Tenant != "acme" || listed.Keys[1].ExpiresAt.GetSeconds() != inAnHour.Seconds {
		t.Errorf("want two keys that end together, got %v, %v", listed, err)
	}
}

func TestRevocationAndExpiryReachOpenStreams(t *testing.T) {
	t.Parallel()
	e := servertest.Start(t)
	admin := pb.NewAdminServiceClient(e.Conn)
	token, err := admin.CreateReadToken(e.As(e.Key), new(pb.CreateReadTokenRequest))
	if err != nil {
		t.Fatal(err)
	}
	soon := timestamppb.New(time.Now().Add(2 * time.Second))
	brief, err := admin.CreateKey(e.As(e.Key), &pb.CreateKeyRequest{ExpiresAt: soon})
	if err != nil {
		t.Fatal(err)
	}
	hook, err := admin.CreateWebhook(e.As(e.Key), &pb.CreateWebhookRequest{Settings: &pb.WebhookSettings{Provider: "bolna", PublicUrl: e.Server.URL(), ExpiresAt: soon}})
	if err != nil {
		t.Fatal(err)
	}
	expiring, err1 := e.Calls.WatchCalls(e.As(brief.Key), new(pb.WatchCallsRequest))
	watch, err2 := e.Calls.WatchCalls(e.As(token.Token), new(pb.WatchCallsRequest))
	reports, err3 := e.Ingest.StreamReports(e.As(e.Key))
	if err1 != nil || err2 != nil || err3 != nil {
		t.Fatal(err1, err2, err3)
	}
	if header, _ := watch.Header(); header == nil || reports.Send(new(pb.ReportRequest)) != nil {
		t.Fatal("the streams did not open")
	}
	if _, err := reports.Recv(); err != nil {
		t.Fatal(err)
	}

	if code := rest(t, e, e.PlatformKey, "DELETE", "/v1/keys/"+auth.KeyID(e.Key), "", nil); code != http.StatusOK {
		t.Fatalf("revoking answered %d", code)
	}
	_, err = reports.Recv()
	wantCode(t, "a revoked key's stream", err, codes.Unauthenticated)
	_, err = watch.Recv()
	wantCode(t, "the watch of a token that it issued", err, codes.Unauthenticated)
	_, err = expiring.Recv()
	wantCode(t, "an expired key's watch", err, codes.Unauthenticated)
	if code := rest(t, e, "", "POST", strings.TrimPrefix(hook.Url, e.Server.URL()), "{}", nil); code != http.StatusNotFound {
		t.Errorf("an expired webhook answered %d", code)
	}
}

func TestAReadTokenInABrowser(t *testing.T) {
	t.Parallel()
	const site = "https://app.example.com"
	e := servertest.Start(t, func(c *server.Config) { c.CORSOrigins = []string{site} })
	e.Send(report("c", 0, `"tenant":"acme","cost":"1"`), report("c", 0, `"tenant":"emca"`))
	admin := pb.NewAdminServiceClient(e.Conn)
	token, err := admin.CreateReadToken(e.As(e.PlatformKey), &pb.CreateReadTokenRequest{Tenant: "acme"})
	if err != nil {
		t.Fatal(err)
	}
	if c, err := e.Calls.GetCall(e.As(token.Token), &pb.GetCallRequest{CallId: "c"}); err != nil || c.Tenant != "acme" || c.Cost != "" {
		t.Errorf("the token read %v, %v", c, err)
	}
	_, err = admin.CreateReadToken(e.As(token.Token), new(pb.CreateReadTokenRequest))
	wantCode(t, "a token renewing itself", err, codes.PermissionDenied)

	body, signature, _ := strings.Cut(strings.TrimPrefix(token.Token, "cft_"), ".")
	claims, _ := base64.RawURLEncoding.DecodeString(body)
	altered := "cft_" + base64.RawURLEncoding.EncodeToString([]byte(strings.Replace(string(claims), "acme", "emca", 1))) + "." + signature
	_, err = e.Calls.GetCall(e.As(altered), &pb.GetCallRequest{CallId: "c"})
	wantCode(t, "an altered token", err, codes.Unauthenticated)

	short, err := admin.CreateReadToken(e.As(e.PlatformKey), &pb.CreateReadTokenRequest{Tenant: "acme", TtlSeconds: 1})
	testenv.Eventually(t, "a token to expire", func() bool {
		_, expired := e.Calls.GetCall(e.As(short.GetToken()), &pb.GetCallRequest{CallId: "c"})
		return err == nil && status.Code(expired) == codes.Unauthenticated
	})

	for origin, want := range map[string]string{site: site, site + ".evil.example": ""} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodOptions, e.Server.URL()+"/v1/query", nil)
		req.Header.Set("Origin", origin)
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		res.Body.Close()
		if got := res.Header.Get("Access-Control-Allow-Origin"); got != want || res.Header.Get("Access-Control-Allow-Credentials") != "" {
			t.Errorf("%s was allowed as %q", origin, got)
		}
	}
}
