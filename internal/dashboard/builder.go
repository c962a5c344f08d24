package dashboard

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/callfold/callfold/internal/auth"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var aggregates = []choice{
	{Value: "ratio", Label: "Share of calls (ratio)"}, {Value: "count", Label: "Number of calls (count)"},
	{Value: "sum", Label: "Sum"}, {Value: "avg", Label: "Average"}, {Value: "min", Label: "Minimum"}, {Value: "max", Label: "Maximum"},
	{Value: "p50", Label: "Median (p50)"}, {Value: "p90", Label: "90th percentile"}, {Value: "p95", Label: "95th percentile"},
	{Value: "p99", Label: "99th percentile"}, {Value: "unique", Label: "Distinct values (unique)"},
}

// examples start the form off with something that works on any tenant's calls.
var examples = []*pb.Metric{
	{Name: "interested_rate", Description: "Share of real conversations that ended interested", Aggregate: "ratio",
		Where: "answered && talk_seconds >= 10", Value: `disposition == "interested"`},
	{Name: "long_calls", Description: "Calls with over two minutes of talk", Aggregate: "count", Where: "talk_seconds > 120"},
	{Name: "redial_talk", Description: "Average seconds of talk on a redial", Aggregate: "avg", Where: "attempt > 1", Value: "talk_seconds"},
}

// aboutMetric starts a service's message about a definition.
var aboutMetric = regexp.MustCompile(`^metric "(?:[^"\\]|\\.)*": `)

// expectedTokens is the parser's list of all that could have come, which helps nobody in mid-word.
var expectedTokens = regexp.MustCompile(`(?m) expecting \{.*\}$`)

// faults says which field of the form such a message belongs under. The first match counts.
var faults = []struct {
	field   string
	message *regexp.Regexp
}{
	{"where", regexp.MustCompile(`^where\b`)},
	{"value", regexp.MustCompile(`^value\b|^\w+ needs a value`)},
	{"name", regexp.MustCompile(`^(a|that) name |choose another name$`)},
	{"description", regexp.MustCompile(`^the description `)},
	{"materialize", regexp.MustCompile(`^materialize|^there is no dimension|materialized metrics`)},
}

type builderPage struct {
	*visit
	Draft *pb.Metric
	// Editing is true if the draft is to replace the metric of its name.
	Editing  bool
	By       string
	AskLabel bool
	// Fault is why the draft was not saved.
	Fault error

	Catalog       answer[*pb.Catalog]
	Saved         answer[*pb.ListMetricsResponse]
	Views         answer[*pb.ListViewsResponse]
	Total, Groups answer[*pb.QueryResponse]
}

// newBuilder reads the draft from the form, which is also what the address of a preview holds.
func (v *visit) newBuilder() *builderPage {
	v.filter = nil // the draft has its own, and this page shows no others
	field := func(name string) string { return strings.TrimSpace(v.Params.Get(name)) }
	p := &builderPage{visit: v, Editing: field("editing") != "", Draft: &pb.Metric{
		Tenant: v.Tenant, Name: field("name"), Description: field("description"),
		Aggregate: cmp.Or(field("aggregate"), "ratio"), Where: field("where"), Value: field("value"),
	}}
	if p.Draft.Aggregate == "count" {
		p.Draft.Value = ""
	}
	if field("materialize") != "" {
		by := strings.Fields(strings.ReplaceAll(field("keep"), ",", " "))
		p.Draft.Materialize = &pb.Materialize{Every: field("every"), Window: field("window"), By: by}
	}
	p.By, p.AskLabel = v.groupBy("agent_version")
	return p
}

// DraftLink leads to the form, filled in with a metric.
func (p *builderPage) DraftLink(m *pb.Metric, editing bool) string {
	pairs := []string{"name", m.Name, "description", m.Description, "aggregate", m.Aggregate, "where", m.Where, "value", m.Value}
	if view := m.Materialize; view != nil {
		pairs = append(pairs, "materialize", "on", "every", view.Every, "window", view.Window, "keep", strings.Join(view.By, ", "))
	}
	if editing {
		pairs = append(pairs, "editing", "on", "tenant", m.Tenant)
	}
	return p.Link("/custom", pairs...)
}

func (v *visit) builder() error { return v.newBuilder().show() }

// Started reports whether there is enough of a draft to try.
func (p *builderPage) Started() bool { return p.Draft.Value != "" || p.Draft.Aggregate == "count" }

// previewName stands for the draft in its preview, so that a name that is half typed or taken does not get in the way.
const previewName = "preview"

func (p *builderPage) show() error {
	preview := func(q *pb.QueryRequest) *pb.PreviewMetricRequest {
		d := p.Draft
		return &pb.PreviewMetricRequest{Query: q, Metric: &pb.Metric{Tenant: d.Tenant, Aggregate: d.Aggregate, Where: d.Where, Value: d.Value}}
	}
	by := inCurrencies(p.Info(), p.By)
	groups := p.query([]string{"calls"}, by...)
	if groups.OrderBy = []string{"-calls"}; p.csvWanted() != "" {
		res, err := p.metrics.PreviewMetric(p.ctx, preview(groups))
		if err != nil {
			return err
		}
		return p.sendCSV("preview", p.queryTable(p.query([]string{previewName, "calls"}, by...), res))
	}
	if groups.Limit = maxGroups; p.Started() {
		ask(p.visit, &p.Total, p.metrics.PreviewMetric, preview(p.query(nil, inCurrencies(p.Info())...)))
		ask(p.visit, &p.Groups, p.metrics.PreviewMetric, preview(groups))
	}
	ask(p.visit, &p.Catalog, p.metrics.GetCatalog, &pb.GetCatalogRequest{Tenant: p.Tenant})
	ask(p.visit, &p.Saved, p.metrics.ListMetrics, &pb.ListMetricsRequest{Tenant: p.Tenant})
	if p.Can(auth.Admin) {
		ask(p.visit, &p.Views, p.metrics.ListViews, &pb.ViewsRequest{})
	}
	p.pending.Wait()
	render(p.w, httpStatus(p.Fault), "custom", p)
	return nil
}

func (v *visit) saveMetric() error {
	p := v.newBuilder()
	if p.Editing {
		_, p.Fault = v.metrics.UpdateMetric(v.ctx, &pb.UpdateMetricRequest{Metric: p.Draft})
	} else {
		_, p.Fault = v.metrics.CreateMetric(v.ctx, &pb.CreateMetricRequest{Metric: p.Draft})
	}
	if p.Fault != nil {
		return p.show()
	}
	http.Redirect(v.w, v.r, v.Link("/custom", "saved", p.Draft.Name), http.StatusSeeOther)
	return nil
}

func (v *visit) deleteMetric() error {
	_, err := v.metrics.DeleteMetric(v.ctx, &pb.DeleteMetricRequest{Tenant: v.Params.Get("owner"), Name: v.Params.Get("name")})
	if err == nil {
		http.Redirect(v.w, v.r, v.Link("/custom"), http.StatusSeeOther)
	}
	return err
}

// Problem returns the message to show under a field of the form or, for "", the one that belongs to none.
func (p *builderPage) Problem(field string) string {
	err := cmp.Or(p.Fault, p.Total.Err)
	if err == nil {
		return ""
	}
	at, message := "", aboutMetric.ReplaceAllString(status.Convert(err).Message(), "")
	message = expectedTokens.ReplaceAllString(message, "")
	for _, fault := range faults {
		if at == "" && fault.message.MatchString(message) {
			at = fault.field
		}
	}
	if at != field {
		return ""
	}
	// Under its field, a message need not name it.
	return capitalize(strings.TrimPrefix(strings.TrimPrefix(message, at+", "), at+": "))
}

// Info describes the draft as the catalog would.
func (p *builderPage) Info() *pb.MetricInfo {
	info := &pb.MetricInfo{Name: previewName, Unit: "number", Custom: true}
	if p.Draft.Aggregate == "ratio" {
		info.Unit = "ratio"
	} else if p.Draft.Aggregate != "unique" && readsCost.MatchString(p.Draft.Value) {
		info.Unit = "money"
	}
	return info
}

var readsCost = regexp.MustCompile(`(^|[^\w."'])cost\b`)

// Figures is the draft over all selected calls.
func (p *builderPage) Figures() []string { return p.tile(p.Info(), p.Total).Figures }

// Breakdown is the draft for each group.
func (p *builderPage) Breakdown() *breakdown {
	return p.breakDown(p.Info(), p.By, p.Groups.Data, p.Total.Data)
}

// Aggregates is the menu of aggregates.
func (p *builderPage) Aggregates() []choice {
	menu := slices.Clone(aggregates)
	for i := range menu {
		menu[i].Selected = menu[i].Value == p.Draft.Aggregate
	}
	return menu
}

// Dimensions is the menu of the preview's breakdown.
func (p *builderPage) Dimensions() []choice { return dimensionMenu(p.Catalog.Data, p.By, p.AskLabel) }

// Examples are drafts to start from.
func (p *builderPage) Examples() []*pb.Metric { return examples }

// ViewOf returns a metric's view, or nil if it has none or the key may not see it.
func (p *builderPage) ViewOf(m *pb.Metric) *pb.View {
	for _, view := range p.Views.Data.GetViews() {
		if view.Name == m.Name && view.Tenant == m.Tenant {
			return view
		}
	}
	return nil
}

// MayChange reports whether the key may edit and delete a metric.
func (p *builderPage) MayChange(m *pb.Metric) bool {
	return p.Can(auth.Metrics) && (p.Who.Platform || m.Tenant != "")
}
