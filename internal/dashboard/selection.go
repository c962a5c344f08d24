package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const day = 24 * time.Hour

// A span is a choice of the time menu. Those with an age mean what that age means to the API.
type span struct {
	name, label string
	age         time.Duration
}

var spans = []span{
	{"1h", "Last hour", time.Hour}, {"24h", "Last 24 hours", day}, {"7d", "Last 7 days", 7 * day},
	{"14d", "Last 14 days", 14 * day}, {"30d", "Last 30 days", 30 * day}, {"90d", "Last 90 days", 90 * day},
	{"today", "Today", 0}, {"all", "All time", 0}, {"dates", "Choose dates…", 0},
}

const defaultSpan = "14d"

var (
	// menuDimensions have a menu on each page.
	menuDimensions = []string{"agent", "campaign", "region", "language"}
	// otherDimensions, and labels, become filters by a click on a breakdown.
	otherDimensions = []string{
		"status", "direction", "agent_version", "provider", "line", "answered_by", "disposition", "end_reason",
		"currency", "attempt", "hour_of_day", "day_of_week",
	}
)

func isDimension(name string) bool {
	return slices.Contains(menuDimensions, name) || slices.Contains(otherDimensions, name) || strings.HasPrefix(name, "labels.")
}

// A selection is the calls that a page is about. All of it is in the address, so that every view can be shared.
type selection struct {
	// Tenant is empty for all tenants.
	Tenant string
	Zone   *time.Location
	Span   string
	// From and To are the first and last dates of the span "dates".
	From, To string
	Path     string
	Params   url.Values

	now time.Time
	// since and until are zero where the span is open.
	since, until time.Time
	// filter holds "" for a dimension that calls must lack, which the address writes as no=DIMENSION.
	filter map[string]string
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func loadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" {
		return time.UTC, invalid("there is no time zone %.64q; use a name such as Asia/Kolkata", name)
	}
	return zone, nil
}

// read fills the selection from a request. After an error it is still good for drawing the frame of a page.
func (s *selection) read(r *http.Request, ownTenant string, now time.Time) error {
	unreadable := r.ParseForm()
	*s = selection{Path: r.URL.Path, Params: r.Form, now: now, filter: map[string]string{}, Span: defaultSpan}
	s.Tenant = cmp.Or(r.Form.Get("tenant"), ownTenant)
	for name := range r.Form {
		if value := r.Form.Get(name); value != "" && isDimension(name) {
			s.filter[name] = value
		}
	}
	for _, name := range r.Form["no"] {
		if _, set := s.filter[name]; !set && isDimension(name) {
			s.filter[name] = ""
		}
	}
	var err error
	if s.Zone, err = loadZone(cmp.Or(r.Form.Get("tz"), cookie(r, zoneCookie))); err != nil {
		return err
	}
	for name, values := range r.Form {
		if !utf8.ValidString(name + strings.Join(values, " ")) {
			return invalid("the request holds text that is not UTF-8")
		}
	}
	if unreadable != nil {
		return invalid("the request cannot be read: %v", unreadable)
	}
	return s.readSpan(cmp.Or(r.Form.Get("range"), defaultSpan))
}

func (s *selection) readSpan(name string) (err error) {
	i := slices.IndexFunc(spans, func(s span) bool { return s.name == name })
	if i < 0 {
		return invalid("there is no time range %.64q", name)
	}
	now := s.now.In(s.Zone)
	switch name {
	case "all":
	case "today":
		s.since = startOf("day", now)
	case "dates":
		s.From = cmp.Or(s.Params.Get("from"), now.AddDate(0, 0, -6).Format(time.DateOnly))
		s.To = cmp.Or(s.Params.Get("to"), now.Format(time.DateOnly))
		first, badFirst := time.Parse(time.DateOnly, s.From)
		last, badLast := time.Parse(time.DateOnly, s.To)
		if badFirst != nil || badLast != nil || last.Before(first) || first.Year() < 2000 || last.Year() > 2200 {
			return invalid("the dates must look like 2026-03-31, from the year 2000, with the earlier one first")
		}
		s.since, s.until = midnight(first, s.Zone), midnight(last.AddDate(0, 0, 1), s.Zone)
	default:
		s.since = now.Add(-spans[i].age).Truncate(15 * time.Minute)
	}
	s.Span = name
	return nil
}

// Spans is the time menu.
func (s *selection) Spans() (menu []choice) {
	for _, span := range spans {
		menu = append(menu, choice{span.name, span.label, span.name == s.Span})
	}
	return menu
}

func bound(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// query asks for metrics of the selected calls.
func (s *selection) query(metrics []string, by ...string) *pb.QueryRequest {
	return &pb.QueryRequest{
		Tenant: s.Tenant, Metrics: distinct(metrics), By: distinct(by), Filter: s.filter,
		Since: bound(s.since), Until: bound(s.until), TimeZone: s.Zone.String(),
	}
}

func distinct(names []string) (kept []string) {
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

// shared is the selection as parameters, which links carry from page to page.
func (s *selection) shared() url.Values {
	params := url.Values{"tenant": {s.Tenant}, "tz": {s.Zone.String()}}
	if s.Span != defaultSpan {
		params["range"], params["from"], params["to"] = []string{s.Span}, []string{s.From}, []string{s.To}
	}
	for _, name := range slices.Sorted(maps.Keys(s.filter)) {
		setFilter(params, name, s.filter[name])
	}
	return params
}

func setFilter(params url.Values, dimension, value string) {
	if params.Set(dimension, value); value == "" {
		params.Add("no", dimension)
	}
}

// address sets pairs of names and values in params, and leaves out what is empty.
func address(path string, params url.Values, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		params.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(params, func(name string, _ []string) bool { return params.Get(name) == "" })
	return path + "?" + params.Encode()
}

// Link leads to another page about the same calls, with pairs of names and values added.
func (s *selection) Link(path string, pairs ...string) string {
	return address(path, s.shared(), pairs...)
}

// Here leads to this page with pairs of names and values changed.
func (s *selection) Here(pairs ...string) string {
	params := url.Values{}
	maps.Copy(params, s.Params)
	params.Set("tz", s.Zone.String())
	return address(s.Path, params, pairs...)
}

// callsOf leads to the stored calls of one group of a breakdown.
func (s *selection) callsOf(group map[string]string) string {
	params := s.shared()
	for _, dimension := range slices.Sorted(maps.Keys(group)) {
		setFilter(params, dimension, group[dimension])
	}
	return address("/calls", params, "set", "stored")
}

// CallLink leads to a call's page.
func (s *selection) CallLink(c *pb.Call) string {
	return address("/call", url.Values{}, "id", c.CallId, "try", whole(c.Attempt), "tenant", c.Tenant, "tz", s.Zone.String())
}

// A chip is a filter that has no menu.
type chip struct {
	Label, Remove string
	// Name and Value keep it in the form.
	Name, Value string
}

// Chips lists the filters that the menus do not show.
func (s *selection) Chips() (chips []chip) {
	for _, name := range slices.Sorted(maps.Keys(s.filter)) {
		value := s.filter[name]
		if value != "" && slices.Contains(menuDimensions, name) {
			continue
		}
		without := *s
		without.Params = maps.Clone(s.Params)
		without.Params["no"] = slices.DeleteFunc(slices.Clone(s.Params["no"]), func(n string) bool { return n == name })
		c := chip{title(name) + ": " + groupName(name, value), without.Here(name, "", "page", ""), name, value}
		if value == "" {
			c.Name, c.Value = "no", name
		}
		chips = append(chips, c)
	}
	return chips
}

// Filtered reports whether any dimension is filtered on.
func (s *selection) Filtered() bool { return len(s.filter) > 0 }

// Unfiltered leads to this page without its filters.
func (s *selection) Unfiltered() string {
	all := *s
	all.filter = nil
	return all.Link(s.Path)
}
