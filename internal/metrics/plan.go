package metrics

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// MaxRows is the most rows in an answer. A larger one is refused.
	MaxRows    = 100_000
	maxMetrics = 64
	maxBy      = 12
	maxValue   = 4096
)

// An Asker is who asks, and when.
type Asker struct {
	// Tenant is empty for all tenants.
	Tenant string
	// Costs says that the key may see costs.
	Costs bool
	// Custom is the custom metrics in reach. Of two with one name, the first is used.
	Custom []*Metric
	Now    time.Time
}

// A Plan is a checked query, and the cheapest source that can answer it exactly.
type Plan struct {
	Tenant       string
	Since, Until time.Time
	Metrics      []*Metric
	By           []string
	// Limit is 0 if the request has none.
	Limit int

	// Source may be changed from VIEW to FACTS, which can answer anything, unless it is Forced.
	Source pb.Source
	Forced bool
	View   *View
	// Detailed says that the query needs the counters' detailed rollups, and Daily that whole UTC days may be read as one.
	Detailed, Daily bool

	// Period, Groups, Where and Order are SQL. Order refers to period, group_N and value_N.
	Period string
	Groups []string
	Where  string
	Order  []string
}

// Current reports whether facts must be read at each call's current revision, rather than as signed sums.
func (p *Plan) Current() bool { return anyCurrent(p.Metrics) }

func anyCurrent(metrics []*Metric) bool {
	return slices.ContainsFunc(metrics, func(m *Metric) bool { return m.current })
}

// Values returns the SQL of each metric on the plan's source, and of the tests for mixed currencies.
func (p *Plan) Values() (values, mixed []string) {
	var v *View
	if p.Source == pb.Source_VIEW {
		v = p.View
	}
	for _, m := range p.Metrics {
		values = append(values, m.expand(m.finish, v))
		if m.mixed != "" {
			mixed = append(mixed, m.expand(m.mixed, v))
		}
	}
	return values, mixed
}

// Query plans a request.
func (a Asker) Query(req *pb.QueryRequest) (*Plan, error) {
	if len(req.Metrics) == 0 || len(req.Metrics) > maxMetrics {
		return nil, invalid("name from 1 to %d metrics, such as calls or connect_rate", maxMetrics)
	}
	all := known(a.Custom)
	var metrics []*Metric
	for _, name := range req.Metrics {
		m := named(name, all)
		if m == nil {
			var names []string
			for _, info := range Catalog(a.Custom, a.Costs).Metrics {
				names = append(names, info.Name)
			}
			return nil, invalid("there is no metric %.64q%s", name, suggest(name, names))
		}
		if !slices.Contains(metrics, m) {
			metrics = append(metrics, m)
		}
	}
	return a.plan(req, metrics)
}

func (a Asker) plan(req *pb.QueryRequest, metrics []*Metric) (*Plan, error) {
	zone, err := Zone(req.TimeZone)
	if err != nil {
		return nil, err
	}
	p := &Plan{Tenant: a.Tenant, Metrics: metrics, Limit: int(req.Limit)}
	if p.Since, err = bound(req.Since, earliest, zone, a.Now); err != nil {
		return nil, err
	}
	if p.Until, err = bound(req.Until, latest, zone, a.Now); err != nil {
		return nil, err
	}
	switch {
	case p.Until.Before(p.Since):
		return nil, invalid("since (%s) is after until (%s)", req.Since, req.Until)
	case p.Limit > MaxRows:
		return nil, invalid("the limit is %d rows at most", MaxRows)
	case len(req.By) > maxBy || len(req.Filter) > maxBy:
		return nil, invalid("group or filter by %d dimensions at most", maxBy)
	case req.Grain != "" && grains[req.Grain] == "":
		return nil, invalid("the grain is hour, day, week or month, not %.64q", req.Grain)
	case req.Grain != "":
		p.Period = fmt.Sprintf(grains[req.Grain], Quote(zone.String()))
	}
	read, err := p.selection(req, zone)
	if err != nil {
		return nil, err
	}
	if !a.Costs && (read.secret() || slices.ContainsFunc(metrics, (*Metric).NeedsCosts)) {
		return nil, problem.New(problem.Denied, `this key lacks the scope "costs", which costs and currencies need`)
	}
	if err := p.order(req.OrderBy); err != nil {
		return nil, err
	}
	p.Daily = !read.in(inCalendar) && (req.Grain == "" || req.Grain != "hour" && zone == time.UTC)
	return p, p.choose(read, req.Source)
}

// selection compiles the groups and filters, and returns the fields that they read.
func (p *Plan) selection(req *pb.QueryRequest, zone *time.Location) (uses, error) {
	where, err := condition("where", req.Where)
	if err != nil {
		return nil, err
	}
	read := where.uses
	resolve := func(name string) (field, error) {
		f, err := dimension(name[:min(len(name), maxValue)])
		if f.home == inCalendar {
			f.sql = fmt.Sprintf(f.sql, Quote(zone.String()))
		}
		read = append(read, f)
		return f, err
	}
	for _, name := range req.By {
		f, err := resolve(name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(p.By, name) {
			p.By, p.Groups = append(p.By, name), append(p.Groups, f.sql)
		}
	}
	p.Where = where.sql
	for _, name := range slices.Sorted(maps.Keys(req.Filter)) {
		f, err := resolve(name)
		if err != nil {
			return nil, err
		}
		value := req.Filter[name]
		if len(value) > maxValue {
			return nil, invalid("filter: the value of %s is longer than %d bytes", name, maxValue)
		} else if err := f.check(value); err != nil {
			return nil, invalid("filter: %v", err)
		}
		if f.kind == number {
			f.sql = "toString(" + f.sql + ")"
		}
		p.Where += " AND " + f.sql + " = " + Quote(value)
	}
	return read, nil
}

func (p *Plan) order(keys []string) error {
	names, columns := []string{}, map[string]string{}
	add := func(name, column string) { names, columns[name] = append(names, name), column }
	if p.Period != "" {
		add("time", "period")
	}
	for i, name := range p.By {
		add(name, fmt.Sprint("group_", i))
	}
	ties := slices.Clone(names)
	for i, m := range p.Metrics {
		add(m.Name, fmt.Sprint("value_", i))
	}
	used := map[string]bool{}
	for _, key := range slices.Concat(keys, ties) {
		name, descending := strings.CutPrefix(key, "-")
		column, ok := columns[name]
		if !ok {
			return invalid("cannot order by %.64q, which the query does not return%s", name, suggest(name, names))
		}
		if descending {
			column += " DESC"
		}
		if !used[name] {
			used[name], p.Order = true, append(p.Order, column+" NULLS LAST")
		}
	}
	return nil
}

// choose picks the source. read is what the groups and filters read.
func (p *Plan) choose(read uses, want pb.Source) error {
	aligned := p.Since.Truncate(Bucket).Equal(p.Since) && p.Until.Truncate(Bucket).Equal(p.Until)
	all, counters := slices.Clone(read), aligned
	p.View = p.Metrics[0].view
	for _, m := range p.Metrics {
		all, counters = append(all, m.uses...), counters && !m.facts
		if m.view != p.View {
			p.View = nil
		}
	}
	p.Detailed, p.Forced = all.in(inDetail), want != pb.Source_SOURCE_UNSPECIFIED
	var able []pb.Source
	if counters && !all.in(inFacts) {
		able = append(able, pb.Source_COUNTERS)
	}
	if aligned && p.View != nil && p.View.holds(read) {
		able = append(able, pb.Source_VIEW)
	}
	able = append(able, pb.Source_FACTS)
	if p.Source = cmp.Or(want, able[0]); !slices.Contains(able, p.Source) {
		return invalid("%s cannot answer this query exactly; %s can", want, able[0])
	}
	return nil
}
