package dashboard_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/server/servertest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestOverHTTP(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for name, part := range map[string]func(*testing.T, *site){
		"sessions": sessions, "scopes": scopes, "bad addresses": badAddresses, "CSV": exports,
		"every breakdown": everyBreakdown, "every kind of metric": everyKindOfMetric, "the operator's service": operatorService,
	} {
		t.Run(name, func(t *testing.T) { part(t, s) })
	}
}

func sessions(t *testing.T, s *site) {
	signIn := func(next string, headers ...string) reply {
		return request(t, s.url+"/sign-in", "", url.Values{"key": {" " + s.Key + "\n"}, "next": {next}}.Encode(), headers...)
	}
	if r := request(t, s.url+"/calls?q=1", "", ""); r.header.Get("Location") != "/sign-in?next=%2Fcalls%3Fq%3D1" {
		t.Errorf("without a key: %d to %q", r.code, r.header.Get("Location"))
	}
	for next, want := range map[string]string{"/calls?q=1": "/calls?q=1", "//example.com": "/", `/\example.com`: "/", "https://example.com/": "/"} {
		if got := signIn(next).header.Get("Location"); got != want {
			t.Errorf("next=%s leads to %q", next, got)
		}
	}
	if c := signIn("/", "Origin", "https://calls.example.com", "Sec-Fetch-Site", "same-origin").cookies[0]; !c.HttpOnly || !c.Secure || c.SameSite != http.SameSiteLaxMode {
		t.Errorf("behind HTTPS the cookie is %+v", c)
	}
	for _, path := range []string{"/sign-in", "/sign-out", "/custom", "/custom/delete"} {
		for _, header := range [][]string{{"Sec-Fetch-Site", "same-site"}, {"Origin", "http://example.com"}} {
			if r := request(t, s.url+path, s.Key, "name=x&aggregate=count&key="+s.Key, header...); r.code != http.StatusForbidden {
				t.Errorf("POST %s with %v gives %d", path, header, r.code)
			}
		}
	}
	if r := request(t, s.url+"/v1/calls", s.Key, ""); r.code != http.StatusUnauthorized {
		t.Errorf("the API answers the cookie with %d", r.code)
	}
	token := must(pb.NewAdminServiceClient(s.Conn).CreateReadToken(s.As(s.Key), &pb.CreateReadTokenRequest{}))(t).Token
	if r := request(t, s.url+"/call?id=call-3", token, ""); r.code != http.StatusOK {
		t.Errorf("a read token gets %d", r.code)
	}
	r := request(t, s.url+"/", s.Key, "")
	if policy := r.header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content policy is %q", policy)
	}
	if strings.Contains(r.body, s.Key) {
		t.Error("the page holds the key")
	}
}

func scopes(t *testing.T, s *site) {
	reader, stranger := s.NewKey(servertest.Tenant, auth.Read), s.NewKey("other", auth.Scopes...)
	for _, path := range []string{"/", "/call?id=call-3", "/calls?csv=calls", "/compare", "/custom"} {
		r := request(t, s.url+path, reader, "")
		if r.code != http.StatusOK || strings.Contains(r.body, "EUR") || strings.Contains(r.body, `class="problem"`) {
			t.Errorf("%s without the scope costs gives %d: %s", path, r.code, r.body)
		}
	}
	for _, path := range []string{"/?tenant=default", "/calls?tenant=default", "/call?id=call-3&tenant=default", "/compare?tenant=default", "/platform"} {
		if r := request(t, s.url+path, stranger, ""); r.code != http.StatusForbidden || strings.Contains(r.body, "renewals") {
			t.Errorf("%s gives another tenant %d: %s", path, r.code, r.body)
		}
	}
	if r := request(t, s.url+"/", stranger, ""); !strings.Contains(r.body, "No calls ended in this time") {
		t.Errorf("a new tenant sees %s", r.body)
	}
	if r := request(t, s.url+"/custom", reader, "name=x&aggregate=count"); r.code != http.StatusForbidden {
		t.Errorf("saving without the scope metrics gives %d", r.code)
	}
	if r := request(t, s.url+"/sign-in", "", "key="+s.NewKey(servertest.Tenant, auth.Report)); r.code != http.StatusForbidden || len(r.cookies) > 0 {
		t.Errorf("signing in without the scope read gives %d", r.code)
	}
}

func badAddresses(t *testing.T, s *site) {
	for path, want := range map[string]string{
		"/?tz=Mars": "no time zone", "/?range=9y": "no time range", "/?range=dates&from=2026-02-02&to=2026-01-01": "earlier one first",
		"/?metric=nope": "no metric", "/?by=nope": "no dimension", "/?csv=nope": "no table", "/?region=%zz": "cannot be read", "/?region=%ff": "UTF-8",
		"/call?id=nope": "Not found", "/call?id=call-3&try=x": "whole number", "/calls?page=x": "page_token", "/calls?status=x": "no status",
	} {
		if r := request(t, s.url+path, s.Key, ""); r.code >= 500 || !strings.Contains(r.body, want) {
			t.Errorf("%s gives %d without %q", path, r.code, want)
		}
	}
}

func exports(t *testing.T, s *site) {
	want := [][]string{{"region", "connect_rate", "calls"}, {"east", "0.75", "200"}, {"north", "0.75", "200"}, {"west", "0.25", "200"}}
	if diff := cmp.Diff(want, request(t, s.url+"/?csv=breakdown", s.Key, "").table(t)); diff != "" {
		t.Error(diff)
	}
	for _, path := range []string{
		"/?csv=totals", "/?csv=volume", "/?csv=trend&metric=cost", "/?csv=funnel", "/calls?csv=calls", "/compare?csv=comparison",
		"/compare?csv=dispositions", "/custom?aggregate=count&csv=preview", "/platform?csv=usage", "/platform?csv=costs",
	} {
		if table := request(t, s.url+path+"&tenant=default", s.PlatformKey, "").table(t); len(table) < 2 {
			t.Errorf("%s gives %q", path, table)
		}
	}
	s.SendAndWait(&pb.Report{Tenant: "sheets", CallId: "c", Status: pb.Status_COMPLETED, Region: "=1+1", Turns: []*pb.Turn{{Text: "=1+1"}}})
	for _, path := range []string{"/?csv=breakdown", "/calls?csv=calls", "/call?id=c&csv=turns"} {
		if row := request(t, s.url+path+"&tenant=sheets", s.PlatformKey, "").table(t)[1]; !slices.Contains(row, "'=1+1") {
			t.Errorf("%s leaves a formula as %q", path, row)
		}
	}
}

var (
	firstGroup = regexp.MustCompile(`(?s)<a href="([^"]*)" title="See these calls">.*?<td class="n muted minor">(\d+)</td>`)
	nextPage   = regexp.MustCompile(`rel="next" href="([^"]*)"`)
)

// everyBreakdown follows the first group of each dimension, and counts the calls that are listed.
func everyBreakdown(t *testing.T, s *site) {
	for _, d := range must(s.metrics.GetCatalog(s.As(s.Key), &pb.GetCatalogRequest{}))(t).Dimensions {
		group := firstGroup.FindStringSubmatch(request(t, s.url+"/?tz=Asia/Kathmandu&region=west&label=plan&by="+d.Name, s.Key, "", "X-Callfold-Refresh", "1").body)
		if group == nil {
			t.Fatalf("by %s there is no group", d.Name)
		}
		listed := 0
		for link := group; link != nil; {
			page := request(t, s.url+html.UnescapeString(link[1]), s.Key, "", "X-Callfold-Refresh", "1").body
			listed, link = listed+strings.Count(page, `<a class="id"`), nextPage.FindStringSubmatch(page)
		}
		if fmt.Sprint(listed) != group[2] {
			t.Errorf("by %s a group of %s calls lists %d", d.Name, group[2], listed)
		}
	}
}

func everyKindOfMetric(t *testing.T, s *site) {
	drawn := map[string]bool{}
	for _, m := range must(s.metrics.GetCatalog(s.As(s.Key), &pb.GetCatalogRequest{}))(t).Metrics {
		kind := m.Unit + m.Source.String()
		if drawn[kind] {
			continue
		}
		drawn[kind] = true
		r := request(t, s.url+"/?metric="+m.Name, s.Key, "", "X-Callfold-Refresh", "1")
		if _, problem, found := strings.Cut(r.body, `class="problem"`); r.code != http.StatusOK || found || strings.Contains(r.body, "NaN") {
			t.Errorf("%s gives %d: %.200s", m.Name, r.code, problem)
		}
	}
}

func operatorService(t *testing.T, s *site) {
	operator := pb.NewOperatorServiceClient(s.Conn)
	who := must(operator.WhoAmI(s.As(s.NewKey("acme", auth.Report)), &pb.WhoAmIRequest{}))(t)
	if who.Tenant != "acme" || who.Platform || !slices.Equal(who.Scopes, []string{"report"}) {
		t.Errorf("a tenant's key is %v", who)
	}
	for _, key := range []string{s.Key, s.NewKey("", auth.Report)} {
		_, tenantsErr := operator.ListTenants(s.As(key), &pb.ListTenantsRequest{})
		_, pipelineErr := operator.GetPipeline(s.As(key), &pb.GetPipelineRequest{})
		if status.Code(tenantsErr) != codes.PermissionDenied || status.Code(pipelineErr) != codes.PermissionDenied {
			t.Errorf("a key that is not the operator's gets %v and %v", tenantsErr, pipelineErr)
		}
	}
	s.Send(&pb.Report{Tenant: "only-live", CallId: "c"})
	r := request(t, s.url+"/v1/tenants", "", "", "Authorization", "Bearer "+s.PlatformKey)
	if !strings.Contains(r.body, `"default"`) || !strings.Contains(r.body, `"only-live"`) {
		t.Errorf("the tenants are %s", r.body)
	}
}
