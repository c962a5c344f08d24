package dashboard_test

import (
	"cmp"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/server/servertest"
)

// BenchmarkPages times each page, from the request to the last byte of its HTML. With CALLFOLD_URL and
// CALLFOLD_PLATFORM_KEY it only reads from that server, for CALLFOLD_TENANT or else the tenant with the most calls.
func BenchmarkPages(b *testing.B) {
	base, key, tenant := os.Getenv("CALLFOLD_URL"), os.Getenv("CALLFOLD_PLATFORM_KEY"), os.Getenv("CALLFOLD_TENANT")
	if base == "" || key == "" {
		s := newSite(b)
		base, key, tenant = s.url, s.PlatformKey, servertest.Tenant
	}
	first := func(path, column string) string {
		table := request(b, base+path, key, "").table(b)
		for i, name := range table[0] {
			if name == column && len(table) > 1 {
				return url.QueryEscape(strings.TrimPrefix(table[1][i], "'"))
			}
		}
		return ""
	}
	own := "tenant=" + cmp.Or(url.QueryEscape(tenant), first("/platform?csv=usage&range=all", "tenant"))
	aCall := "/calls?csv=calls&set=stored&range=all&" + own
	id, campaign := first(aCall, "call_id"), first("/?csv=breakdown&by=campaign&"+own, "campaign")
	pages := [][2]string{
		{"overview", "/?" + own},
		{"overview_90d", "/?range=90d&" + own},
		{"overview_all_tenants_90d", "/?range=90d"},
		{"overview_campaign_90d", "/?range=90d&campaign=" + campaign + "&" + own},
		{"overview_by_end_reason", "/?by=end_reason&" + own},
		{"overview_contacts", "/?metric=contacts&" + own},
		{"overview_disposition", "/?disposition=interested&" + own},
		{"compare", "/compare?" + own},
		{"compare_90d", "/compare?range=90d&" + own},
		{"preview", "/custom?aggregate=avg&value=talk_seconds&where=answered&" + own},
		{"platform_90d", "/platform?range=90d"},
		{"calls", "/calls?" + own},
		{"calls_no_match", "/calls?set=stored&region=nowhere&" + own},
	}
	// A server that was loaded with counters alone has no call to look at.
	if id != "" {
		pages = append(pages, [2]string{"search", "/calls?q=" + cmp.Or(first(aCall, "to"), id)}, [2]string{"call", "/call?id=" + id + "&" + own})
	}
	for _, page := range pages {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				r := request(b, base+page[1], key, "")
				if _, problem, found := strings.Cut(r.body, `role="alert"`); found || r.code != http.StatusOK {
					b.Fatalf("status %d: %.200s", r.code, problem)
				}
			}
		})
	}
}
