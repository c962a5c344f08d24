package server_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/server/servertest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// private is the name of the tenant that must stay private, and is in all of its text.
	private = "sealed-off"
	// neighbour has calls and metrics under the same ids and names.
	neighbour = "neighbour"
)

// showsCosts matches the amounts, the currency and the metric of every tenant's costs.
var showsCosts = regexp.MustCompile(`(7,?654|15,?308)\.[36]|\bCHF\b|what was spent`)

type tenant struct {
	// token reads with costs, and was issued by a platform key.
	name, key, token, hookID, hookPath, login string
}

type world struct {
	*servertest.Env
	t                  *testing.T
	ways               []way
	private, neighbour tenant
}

// TestAKeyGetsNothingOfAnotherTenantOrScope covers every RPC, REST route and page. Its parts run in order, on one server.
func TestAKeyGetsNothingOfAnotherTenantOrScope(t *testing.T) {
	t.Parallel()
	w := &world{Env: servertest.Start(t), t: t}
	w.ways = everyWay(t, w.Env)
	w.everythingHasACase()
	w.define(w.PlatformKey, &pb.Metric{Name: "shared", Aggregate: "count", Materialize: &pb.Materialize{Every: "6h", By: []string{"campaign"}}})

	// What a tenant reads, figures included, is the same whether or not another exists.
	w.neighbour = w.settle(neighbour, 1)
	alone := w.seenBy(w.neighbour.key)
	w.private = w.settle(private, 2)
	if diff := cmp.Diff(alone, w.seenBy(w.neighbour.key)); diff != "" {
		t.Errorf("another tenant changed what the neighbour reads:\n%s", diff)
	}
	before := w.seenBy(w.private.key)
	for what, seen := range before {
		if seen.Code != codes.OK || cmp.Equal(seen, alone[what]) {
			t.Errorf("%s cannot show a leak, since it gives the private tenant %v", what, seen)
		}
	}

	w.rpcsNeedAKeyAndTheirScope()
	w.costsNeedTheirScope()
	w.pagesShowOnlyWhatTheKeyMayRead()
	w.rpcsKeepToTheirTenant()
	w.webhooksWriteOnlyTheirOwn()
	if diff := cmp.Diff(before, w.seenBy(w.private.key)); diff != "" {
		t.Errorf("the private tenant was changed:\n%s", diff)
	}
	w.watchesSendOnlyWhatTheKeyMayRead()
}

func (w *world) everythingHasACase() {
	var rpcs []string
	for _, way := range w.ways {
		rpcs = append(rpcs, way.rpc)
	}
	if diff := cmp.Diff(slices.Compact(slices.Sorted(slices.Values(rpcs))), slices.Sorted(maps.Keys(rpcCases))); diff != "" {
		w.t.Fatalf("the RPCs (-) and rpcCases (+) differ:\n%s", diff)
	}
	patterns := slices.AppendSeq(slices.Collect(maps.Keys(pageCases)), maps.Keys(notPages))
	if diff := cmp.Diff(slices.Sorted(slices.Values(w.Server.Gateway.Patterns())), slices.Sorted(slices.Values(patterns))); diff != "" {
		w.t.Fatalf("what HTTP serves (-) and pageCases with notPages (+) differ:\n%s", diff)
	}
}

func (w *world) define(key string, metrics ...*pb.Metric) {
	sure(pb.NewMetricsServiceClient(w.Conn).ApplyMetrics(w.As(key), &pb.ApplyMetricsRequest{Metrics: metrics}))(w.t)
}

// report returns a report that holds the tenant's name in each kind of text, and costs.
func (*world) report(tenant, id string, attempt int, status string) *pb.Report {
	r := report(id, 0, strings.ReplaceAll(fmt.Sprintf(`"tenant":"@","attempt":%d,"status":%q,"campaign":"@-text","agent":"@-text","labels":{"plan":"@-text"},
		"to":"+15550100","provider_call_id":"leg","parent_call_id":"first","talk_seconds":30,"turns":[{"text":"@-text"}],"agent_config":{"prompt":"@-text"},
		"cost":"7654.3","costs":{"llm":"7654.3"},"currency":"CHF"`, attempt, status), "@", tenant))
	r.At = timestamppb.New(time.Now().Add(-time.Hour))
	return r
}

// settle gives a tenant one of everything, and so many attempts of an ended call and of a live one.
func (w *world) settle(name string, attempts int) tenant {
	t, admin, as := w.t, pb.NewAdminServiceClient(w.Conn), w.As(w.PlatformKey)
	n := tenant{name: name, key: w.NewKey(name, auth.Scopes...)}
	n.token = sure(admin.CreateReadToken(as, &pb.CreateReadTokenRequest{Tenant: name, Costs: true}))(t).Token
	hook := sure(admin.CreateWebhook(as, &pb.CreateWebhookRequest{Settings: &pb.WebhookSettings{Tenant: name, Provider: "bolna", PublicUrl: w.Server.URL()}}))(t)
	n.hookID, n.hookPath = hook.Id, strings.TrimPrefix(hook.Url, w.Server.URL())
	n.login = sure(pb.NewBIServiceClient(w.Conn).CreateBILogin(as, &pb.CreateBILoginRequest{Tenant: name, NoWait: true}))(t).Login.User
	for i := range attempts {
		w.SendAndWait(w.report(name, "done", i+1, "COMPLETED"), w.report(name, "live", i+1, "RINGING"))
	}
	w.define(n.key,
		&pb.Metric{Name: "own", Description: name + "-text", Aggregate: "count", Materialize: &pb.Materialize{Every: "6h"}},
		&pb.Metric{Name: "outlay", Description: "what was spent", Aggregate: "max", Value: "cost + 0.0"})
	sure(pb.NewMetricsServiceClient(w.Conn).RefreshViews(as, new(pb.ViewsRequest)))(t)
	return n
}

// fill puts a tenant, and the private tenant's ids, into a case.
func (w *world) fill(request, tenant string) string {
	return strings.NewReplacer("$tenant", tenant, "$key", auth.KeyID(w.private.key), "$hook", w.private.hookID, "$login", w.private.login).Replace(request)
}

// ask returns the first answer to a request or, for a watch that has begun, nothing.
func (w *world) ask(way way, key, request string, want codes.Code) answer {
	ctx, end := context.WithCancel(w.t.Context())
	defer end()
	next := way.open(ctx, key, request)
	if way.watch && want == codes.OK {
		return answer{}
	}
	return next()
}

func (w *world) refuses(way way, who, key, request string, want codes.Code) {
	w.t.Helper()
	got := w.ask(way, key, request, want)
	// A batch of reports succeeds, and lists those that it refused.
	rejected := want == codes.PermissionDenied && strings.Contains(got.Text, "acts only for the tenant") && strings.Contains(got.Text, `"rejected"`)
	if got.Code != want && !rejected {
		w.t.Errorf("%s %s gave %s %v, want %v", way.name, request, who, got, want)
	}
}

// unsteady matches the fields that move with the clock or with background work.
var unsteady = regexp.MustCompile(`,?\s*"(as_of|cursor|last_success|last_duration_seconds|next_refresh|pending)":\s*("[^"]*"|[\w.-]+)`)

// seenBy returns all that a key can read.
func (w *world) seenBy(key string) map[string]answer {
	seen := map[string]answer{}
	for _, way := range w.ways {
		for _, request := range rpcCases[way.rpc].reads {
			got := w.ask(way, key, w.fill(request, ""), codes.OK)
			got.Text = unsteady.ReplaceAllString(got.Text, "")
			seen[way.name+" "+request] = got
		}
	}
	return seen
}

// keyWithout returns a key of the tenant, or for "" of the platform, with every other scope.
func (w *world) keyWithout(tenant string, lacking auth.Scope) string {
	return w.NewKey(tenant, slices.DeleteFunc(slices.Clone(auth.Scopes), func(s auth.Scope) bool { return s == lacking })...)
}

func (w *world) rpcsNeedAKeyAndTheirScope() {
	lacking := map[auth.Scope]string{}
	for _, scope := range auth.Scopes {
		lacking[scope] = w.keyWithout("", scope)
	}
	hookToken := w.private.hookPath[strings.LastIndex(w.private.hookPath, "/")+1:]
	for _, way := range w.ways {
		c := rpcCases[way.rpc]
		request := w.fill(slices.Concat(c.reads, c.writes)[0], private)
		for who, key := range map[string]string{"no key": "", "a wrong key": w.private.key + "x", "a wrong token": w.private.token + "x", "a webhook's token": hookToken} {
			w.refuses(way, who, key, request, codes.Unauthenticated)
		}
		if c.scope != "" {
			w.refuses(way, "a platform key without the scope", lacking[c.scope], request, codes.PermissionDenied)
		}
		if c.operator || c.scope != "" && c.scope != auth.Read {
			w.refuses(way, "a read token", w.private.token, request, codes.PermissionDenied)
		}
		if c.operator {
			w.refuses(way, "a tenant's key", w.private.key, request, codes.PermissionDenied)
		}
	}
}

// costless returns a key and a read token of the neighbour that may not see costs.
func (w *world) costless() []string {
	token := sure(pb.NewAdminServiceClient(w.Conn).CreateReadToken(w.As(w.neighbour.key), new(pb.CreateReadTokenRequest)))(w.t).Token
	return []string{w.keyWithout(neighbour, auth.Costs), token}
}

func (w *world) costsNeedTheirScope() {
	if !showsCosts.MatchString(fmt.Sprint(w.seenBy(w.neighbour.token))) {
		w.t.Error("a token with costs is shown none")
	}
	for _, key := range w.costless() {
		for what, seen := range w.seenBy(key) {
			if showsCosts.MatchString(seen.Text) || strings.Contains(seen.Text, private) {
				w.t.Errorf("%s gave a key without costs %s", what, seen.Text)
			}
		}
		for _, way := range w.ways {
			for _, request := range rpcCases[way.rpc].costly {
				w.refuses(way, "a key without costs", key, w.fill(request, ""), codes.PermissionDenied)
			}
		}
	}
}

func (w *world) rpcsKeepToTheirTenant() {
	for _, way := range w.ways {
		c := rpcCases[way.rpc]
		for who, key := range map[string]string{"the neighbour": w.neighbour.key, "the neighbour's token": w.neighbour.token} {
			for _, request := range slices.Concat(c.reads, c.writes) {
				if strings.Contains(request, "$tenant") {
					w.refuses(way, who, key, w.fill(request, private), codes.PermissionDenied)
				}
			}
		}
		// Naming no tenant, a write reaches the neighbour's own things, and finds none of the other's ids.
		for _, request := range c.writes {
			got := w.ask(way, w.neighbour.key, w.fill(request, ""), codes.OK)
			if byID := request != "{}" && !strings.Contains(request, "$tenant"); strings.Contains(got.Text, private) || byID && got.Code != codes.NotFound {
				w.t.Errorf("%s %s gave the neighbour %v", way.name, request, got)
			}
		}
	}
}

func (w *world) webhooksWriteOnlyTheirOwn() {
	const payload = `{"id":"done","status":"failed","summary":"changed"}`
	for query, want := range map[string]int{"": http.StatusOK, "?tenant=" + private: http.StatusForbidden} {
		// The key in the header must count for nothing.
		if code := rest(w.t, w.Env, w.PlatformKey, "POST", w.neighbour.hookPath+query, payload, nil); code != want {
			w.t.Errorf("the neighbour's webhook with %q answered %d", query, code)
		}
	}
	if code := rest(w.t, w.Env, "", "POST", "/hooks/bolna/"+w.private.key, payload, nil); code != http.StatusNotFound {
		w.t.Errorf("a key in place of a webhook's token answered %d", code)
	}
}

func (w *world) pagesShowOnlyWhatTheKeyMayRead() {
	costless, reporter := w.keyWithout("", auth.Costs), w.NewKey("", auth.Report)
	var costsShown bool
	for _, pattern := range slices.Sorted(maps.Keys(pageCases)) {
		reading := strings.HasPrefix(pattern, "GET")
		for _, form := range pageCases[pattern] {
			get := func(key, tenant string) (int, string) {
				return visit(w.t, w.Env, key, pattern, strings.NewReplacer("$tenant", tenant, "$secret", key).Replace(form)+"&tenant="+tenant)
			}
			if reading {
				code, page := get(w.PlatformKey, private)
				if costsShown = costsShown || showsCosts.MatchString(page); code != http.StatusOK || !strings.Contains(page, private+"-text") && pattern != "GET /platform" {
					w.t.Errorf("%s %s cannot show a leak, since it gives the platform %d %s", pattern, form, code, page)
				}
				if _, page := get(costless, private); showsCosts.MatchString(page) {
					w.t.Errorf("%s %s shows costs without the scope: %s", pattern, form, page)
				}
			}
			strangers := map[string]string{"nobody": "", "the neighbour": w.neighbour.key, "the neighbour's token": w.neighbour.token, "a key that only reports": reporter}
			for who, key := range strangers {
				// A page repeats the tenant that its address names, so only the tenant's other text gives a leak away.
				if code, page := get(key, private); strings.Contains(page, private+"-text") || showsCosts.MatchString(page) {
					w.t.Errorf("%s %s for the private tenant gave %s %d %s", pattern, form, who, code, page)
				}
			}
			if _, page := get(w.neighbour.key, ""); strings.Contains(page, private) {
				w.t.Errorf("%s %s gave the neighbour %s", pattern, form, page)
			}
		}
	}
	if !costsShown {
		w.t.Error("no page shows the platform any costs")
	}
}

func (w *world) watchesSendOnlyWhatTheKeyMayRead() {
	ctx, end := context.WithTimeout(w.t.Context(), 90*time.Second)
	defer end()
	var watches []func() answer
	for _, way := range w.ways {
		for _, key := range w.costless() {
			if way.watch {
				watches = append(watches, way.open(ctx, key, "{}"))
			}
		}
	}
	// The second of the neighbour's calls is sent once the first has come, and so after the private one would have.
	for _, id := range []string{"sooner", "later"} {
		w.Send(w.report(private, id, 1, "RINGING"))
		w.Send(w.report(neighbour, id, 1, "RINGING"))
		for _, next := range watches {
			for got := (answer{}); !strings.Contains(got.Text, `"`+id+`"`); {
				if got = next(); got.Code != codes.OK || strings.Contains(got.Text, private) || showsCosts.MatchString(got.Text) {
					w.t.Fatalf("the neighbour's watch without costs sent %v", got)
				}
			}
		}
	}
}
