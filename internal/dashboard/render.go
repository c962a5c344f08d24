package dashboard

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/csv"
	"fmt"
	"html/template"
	"io/fs"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

//go:embed assets templates/*.html
var files embed.FS

// pages holds each page's template, joined with the parts that all share. Commands that serve none parse none.
var pages = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"asset": assetAddress(), "explain": explain, "title": title, "figure": figure, "count": count, "percent": percent,
		"seconds": seconds, "millis": millis, "money": money, "position": position, "lower": strings.ToLower, "join": strings.Join,
		"statusName": statusName, "metricTitle": metricTitle,
	}).ParseFS(files, "templates/_*.html"))
	names, _ := fs.Glob(files, "templates/[a-z]*.html")
	parsed := map[string]*template.Template{}
	for _, name := range names {
		page := template.Must(template.Must(shared.Clone()).ParseFS(files, name))
		parsed[strings.TrimSuffix(path.Base(name), ".html")] = page.Lookup(path.Base(name))
	}
	return parsed
})

// assetAddress gives addresses that change with the content, so that browsers may keep assets for good.
func assetAddress() func(string) string {
	addresses := map[string]string{}
	entries, _ := files.ReadDir("assets")
	for _, entry := range entries {
		content, _ := files.ReadFile("assets/" + entry.Name())
		addresses[entry.Name()] = fmt.Sprintf("/assets/%s?v=%.6x", entry.Name(), sha256.Sum256(content))
	}
	return func(name string) string { return addresses[name] }
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
}

func render[Page any](w http.ResponseWriter, code int, name string, page Page) {
	var html bytes.Buffer
	if err := pages()[name].Execute(&html, page); err != nil {
		slog.Error("drawing a page failed", "page", name, "error", err)
		http.Error(w, "callfold failed; its log has the cause", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	_, _ = html.WriteTo(w) // a browser that has gone needs no answer
}

func httpStatus(err error) int { return runtime.HTTPStatusFromCode(status.Code(err)) }

// explain gives a service's error as its message, which is written for users.
func explain(err error) string {
	if status.Code(err) == codes.DeadlineExceeded {
		return "This took too long. Choose a shorter time range, or try again."
	}
	return capitalize(status.Convert(err).Message())
}

func showLost(w http.ResponseWriter, _ *http.Request) { render(w, http.StatusNotFound, "lost", "") }

type errorPage struct {
	*visit
	Heading string
	Err     error
}

func (v *visit) showError(err error) {
	v.pending.Wait()
	heading, ok := map[codes.Code]string{
		codes.NotFound: "Not found", codes.PermissionDenied: "This key cannot do that", codes.InvalidArgument: "That cannot be shown",
	}[status.Code(err)]
	if !ok {
		heading = "Something went wrong"
	}
	render(v.w, httpStatus(err), "error", errorPage{v, heading, err})
}

// csvWanted names the table that the address asks for as CSV, in place of the page.
func (v *visit) csvWanted() string { return v.Params.Get("csv") }

func (v *visit) sendCSV(name string, rows [][]string) error {
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", `attachment; filename="callfold-`+name+`.csv"`)
	_ = csv.NewWriter(v.w).WriteAll(rows) // a browser that has gone needs no answer
	return nil
}
