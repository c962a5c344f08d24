package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/auth"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// keyCookie holds the key itself: any process can then serve any page, and revoking the key signs its users out.
	keyCookie = "callfold_key"
	// zoneCookie holds the browser's time zone, for addresses that name none.
	zoneCookie = "callfold_zone"
)

var (
	// keyShape matches keys and read tokens, and nothing that a header or a cookie cannot hold.
	keyShape = regexp.MustCompile(`^[\w.-]+$`)
	// returnable matches the pages that signing in may lead back to, and so no other site.
	returnable = regexp.MustCompile(`^/(calls|call|compare|custom|platform)?(\?[!-~]*)?$`)
)

// SignInLink returns an address that signs in with the key, and opens the tenant if it has calls.
// The key is in the fragment, which browsers send to no server, so it reaches no access log.
func SignInLink(base, key, tenant string) string {
	return base + "/sign-in#" + url.Values{"key": {key}, "tenant": {tenant}}.Encode()
}

func withKey(ctx context.Context, key string) context.Context {
	if !keyShape.MatchString(key) {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+key)
}

func cookie(r *http.Request, name string) string {
	c, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	return c.Value
}

// setCookie sets a cookie for the browser's session or, given no value, removes it. Lax lets a shared link open signed in.
func setCookie(w http.ResponseWriter, r *http.Request, name, value string) {
	c := &http.Cookie{
		Name: name, Value: value, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https://"),
	}
	if value == "" {
		c.MaxAge = -1
	}
	http.SetCookie(w, c)
}

type signInPage struct {
	Next, Problem string
	// Opened is true if the user opened the address. A link on another site must not sign anyone in unasked.
	Opened bool
}

func showSignIn(w http.ResponseWriter, r *http.Request) {
	render(w, http.StatusOK, "sign-in", signInPage{Next: r.FormValue("next"), Opened: r.Header.Get("Sec-Fetch-Site") == "none"})
}

func (d *dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	key, next := strings.TrimSpace(r.PostFormValue("key")), r.PostFormValue("next")
	ctx := withKey(r.Context(), key)
	who, err := d.operator.WhoAmI(ctx, &pb.WhoAmIRequest{})
	if status.Code(err) == codes.Unauthenticated {
		err = status.Error(codes.Unauthenticated, "that key is unknown, expired or revoked")
	} else if err == nil && !slices.Contains(who.Scopes, string(auth.Read)) {
		err = status.Errorf(codes.PermissionDenied, "that key lacks the scope %q", auth.Read)
	}
	if err != nil {
		render(w, httpStatus(err), "sign-in", signInPage{Next: next, Problem: explain(err)})
		return
	}
	if !returnable.MatchString(next) {
		next = "/"
	}
	if tenant := r.PostFormValue("tenant"); tenant != "" && who.Platform {
		if known, _ := d.operator.ListTenants(ctx, &pb.ListTenantsRequest{}); slices.Contains(known.GetTenants(), tenant) {
			next = "/?" + url.Values{"tenant": {tenant}}.Encode()
		}
	}
	setCookie(w, r, keyCookie, key)
	if zone, err := loadZone(r.PostFormValue("tz")); err == nil {
		setCookie(w, r, zoneCookie, zone.String())
	}
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func signOut(w http.ResponseWriter, r *http.Request) {
	setCookie(w, r, keyCookie, "")
	http.Redirect(w, r, "/sign-in", http.StatusSeeOther)
}
