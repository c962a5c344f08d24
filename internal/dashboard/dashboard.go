// Package dashboard serves callfold's web pages. It is a client of the gRPC services like any other, with the
// key of whoever signed in, so it shows exactly what that key may read.
package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/auth"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// contentPolicy allows nothing inline and nothing from another host.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// pageTimeout bounds all the requests of one page together.
	pageTimeout = 45 * time.Second
	// maxFormBytes is far more than a metric's definition takes.
	maxFormBytes = 256 << 10
	// refreshHeader marks a request for a page's live parts, which can do without its menus.
	refreshHeader = "X-Callfold-Refresh"
)

type dashboard struct {
	calls      pb.CallServiceClient
	metrics    pb.MetricsServiceClient
	operator   pb.OperatorServiceClient
	demoTenant string
}

// Mount passes each of the dashboard's routes to handle. The pages read from the services behind conn.
// Those of demoTenant, unless it is empty, are labelled as demo data.
func Mount(handle func(pattern string, handler http.Handler), conn grpc.ClientConnInterface, demoTenant string) {
	d := &dashboard{pb.NewCallServiceClient(conn), pb.NewMetricsServiceClient(conn), pb.NewOperatorServiceClient(conn), demoTenant}
	sameOrigin := http.NewCrossOriginProtection()
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET /{$}":            d.signedIn((*visit).overview),
		"GET /tiles":          d.signedIn((*visit).customTiles),
		"GET /calls":          d.signedIn((*visit).search),
		"GET /call":           d.signedIn((*visit).call),
		"GET /compare":        d.signedIn((*visit).compare),
		"GET /custom":         d.signedIn((*visit).builder),
		"POST /custom":        d.signedIn((*visit).saveMetric),
		"POST /custom/delete": d.signedIn((*visit).deleteMetric),
		"GET /platform":       d.signedIn((*visit).platform),
		"GET /sign-in":        showSignIn,
		"POST /sign-in":       d.signIn,
		"POST /sign-out":      signOut,
		"GET /assets/{name}":  serveAsset,
		"GET /{other}":        showLost,
	} {
		handle(pattern, sameOrigin.Handler(http.MaxBytesHandler(withHeaders(handler), maxFormBytes)))
	}
}

func withHeaders(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		next(w, r)
	}
}

// A visit is one request of someone who is signed in. Every page embeds it, for the frame around its content.
type visit struct {
	*dashboard
	selection
	Who     *pb.WhoAmIResponse
	Tenants answer[*pb.ListTenantsResponse]

	// ctx carries the key.
	ctx     context.Context
	w       http.ResponseWriter
	r       *http.Request
	pending sync.WaitGroup
}

// signedIn makes a handler of a page. An error that the page returns is shown in place of it.
func (d *dashboard) signedIn(page func(*visit) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(withKey(r.Context(), cookie(r, keyCookie)), pageTimeout)
		defer cancel()
		who, err := d.operator.WhoAmI(ctx, &pb.WhoAmIRequest{})
		if status.Code(err) == codes.Unauthenticated {
			http.Redirect(w, r, "/sign-in?"+url.Values{"next": {r.URL.RequestURI()}}.Encode(), http.StatusSeeOther)
			return
		}
		v := &visit{dashboard: d, Who: who, ctx: ctx, w: w, r: r}
		if invalid := v.read(r, who.GetTenant(), time.Now()); err == nil {
			err = invalid
		}
		if who.GetPlatform() && !v.refreshing() {
			ask(v, &v.Tenants, d.operator.ListTenants, &pb.ListTenantsRequest{})
		}
		if err == nil {
			err = page(v)
		}
		if err != nil {
			v.showError(err)
		}
	}
}

// An answer is what one request gave. A page shows the rest of itself when one of its requests fails.
type answer[T any] struct {
	Data T
	Err  error
}

// ask starts a request, whose answer is there once v.pending has been waited for.
func ask[Req, Res any](v *visit, into *answer[Res], method func(context.Context, Req, ...grpc.CallOption) (Res, error), req Req) {
	v.pending.Go(func() { into.Data, into.Err = method(v.ctx, req) })
}

func (v *visit) refreshing() bool { return v.r.Header.Get(refreshHeader) != "" }

// Can reports whether the key has a scope. It only hides what the services would refuse.
func (v *visit) Can(scope auth.Scope) bool { return slices.Contains(v.Who.GetScopes(), string(scope)) }

// DemoLabel says whether what is shown holds demo data.
func (v *visit) DemoLabel() string {
	switch {
	case v.demoTenant == "":
	case v.Tenant == v.demoTenant:
		return "Demo data"
	case v.Tenant == "" && slices.Contains(v.Tenants.Data.GetTenants(), v.demoTenant):
		return "Includes demo data"
	}
	return ""
}

// TenantChoices lists the tenants to switch to.
func (v *visit) TenantChoices() []choice { return choices(v.Tenants.Data.GetTenants(), v.Tenant) }

// A choice is one option of a menu.
type choice struct {
	Value, Label string
	Selected     bool
}

// choices makes a menu of values, which holds the current one even if the values do not.
func choices(values []string, current string) []choice {
	if current != "" && !slices.Contains(values, current) {
		values = append([]string{current}, values...)
	}
	menu := make([]choice, len(values))
	for i, value := range values {
		menu[i] = choice{value, value, value == current}
	}
	return menu
}

// labelled rewrites a menu's labels.
func labelled(menu []choice, label func(string) string) []choice {
	for i := range menu {
		menu[i].Label = label(menu[i].Value)
	}
	return menu
}
