package metrics

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	maxName        = 64
	maxDescription = 1000
	maxViewBy      = 6
	defaultEvery   = 5 * time.Minute
	defaultWindow  = 90 * Day
)

var (
	validName  = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	aggregates = []string{"count", "sum", "avg", "min", "max", "p50", "p90", "p95", "p99", "unique", "ratio"}
)

func known(custom []*Metric) []*Metric { return slices.Concat(builtin, custom) }

func named(name string, among []*Metric) *Metric {
	if i := slices.IndexFunc(among, func(m *Metric) bool { return m.Name == name }); i >= 0 {
		return among[i]
	}
	return nil
}

// IsBuiltin reports whether a name is that of a built-in metric.
func IsBuiltin(name string) bool { return named(name, builtin) != nil }

// Define checks a custom metric and compiles it.
func Define(spec *pb.Metric) (*Metric, error) {
	m, err := define(spec)
	if p, ok := errors.AsType[*problem.Error](err); ok {
		return nil, invalid("metric %.64q: %s", spec.GetName(), p.Message)
	}
	return m, err
}

func define(spec *pb.Metric) (*Metric, error) {
	name := spec.GetName()
	_, notDimension := dimension(name)
	switch {
	case !validName.MatchString(name) || len(name) > maxName:
		return nil, invalid("a name is a lower-case letter and then lower-case letters, digits or underscores, %d at most", maxName)
	case IsBuiltin(name) || notDimension == nil || name == "time" || name == "concurrency":
		return nil, invalid("that name is built in; choose another")
	case len(spec.Description) > maxDescription:
		return nil, invalid("the description is longer than %d bytes", maxDescription)
	case !slices.Contains(aggregates, spec.Aggregate):
		return nil, invalid("aggregate is one of %s, not %.64q", strings.Join(aggregates, ", "), spec.Aggregate)
	case spec.Aggregate == "count" && spec.Value != "":
		return nil, invalid("count takes no value; put the condition in where")
	case spec.Aggregate != "count" && spec.Value == "":
		return nil, invalid("%s needs a value", spec.Aggregate)
	}
	where, err := condition("where", spec.Where)
	if err != nil {
		return nil, err
	}
	m := &Metric{Name: name, Unit: "number", Definition: cmp.Or(spec.Description, describe(spec)), custom: true, uses: where.uses}
	if err := m.aggregate(spec, where.sql); err != nil {
		return nil, err
	}
	if spec.Materialize != nil {
		v, err := viewOf(spec)
		if err != nil {
			return nil, err
		}
		newView(v, m)
	}
	return m, nil
}

func describe(spec *pb.Metric) string {
	s := spec.Aggregate + " of " + cmp.Or(spec.Value, "calls")
	if spec.Where != "" {
		s += " where " + spec.Where
	}
	return s
}

func (m *Metric) aggregate(spec *pb.Metric, where string) error {
	count := func(condition string) part { return part{"sumIf", "", "n_calls, " + condition} }
	want := []kind{number}
	switch spec.Aggregate {
	case "count":
		m.Unit, m.finish, m.parts = "count", "$0", []part{count(where)}
		return nil
	case "ratio":
		want = []kind{boolean}
	case "unique":
		want = []kind{text, number}
	}
	value, err := compile("value", spec.Value, want...)
	if err != nil {
		return err
	}
	m.uses = append(m.uses, value.uses...)
	if spec.Aggregate == "ratio" {
		m.Unit, m.finish, m.parts = "ratio", over("$0", "$1"), []part{count(where + " AND " + value.sql), count(where)}
		return nil
	}
	where += " AND " + present(field{kind: value.kind, sql: value.sql})
	x := "assumeNotNull(" + value.sql + ")"
	m.facts, m.current, m.finish = true, true, "if($1 > 0, $0, NULL)"
	if strings.TrimSpace(spec.Value) == "cost" && spec.Aggregate != "unique" && spec.Aggregate[0] != 'p' {
		m.Unit, x = "money", "assumeNotNull(cost)"
	}
	main := part{spec.Aggregate + "If", "", x + ", " + where}
	switch spec.Aggregate {
	case "unique":
		m.Unit, m.finish, m.parts = "count", "$0", []part{distinct(main.args)}
		return nil
	case "sum":
		m.finish = "$0"
	case "avg":
		main.function, m.finish = "sumIf", over("$0", "$1")
		if m.Money() {
			m.finish = "if($1 > 0, round(toDecimal256($0, 18) / greatest($1, 1), 9), NULL)"
		}
	case "p50", "p90", "p95", "p99":
		// Keeping 12 bits of mantissa bounds the state, and costs under 0.03%.
		binned := "reinterpretAsFloat64(bitShiftLeft(bitShiftRight(reinterpretAsUInt64(" + x + "), 40), 40))"
		main = part{"quantileExactWeightedIf", "(0." + spec.Aggregate[1:] + ")", binned + ", toUInt64(n_calls), " + where}
		m.current = false
	}
	m.parts = []part{main, count(where)}
	if slices.ContainsFunc(value.uses, func(f field) bool { return f.name == "cost" }) {
		m.parts = append(m.parts, part{"sumMapIf", "", "[toString(currency)], [n_cost], " + where})
		m.mixed = "length($2.1) > 1"
	}
	return nil
}

func viewOf(spec *pb.Metric) (View, error) {
	v := View{Tenant: spec.Tenant, Name: spec.Name, Every: defaultEvery, Window: defaultWindow, Daily: true}
	for _, d := range []struct {
		name, written string
		into          *time.Duration
		least, most   time.Duration
	}{
		{"every", spec.Materialize.Every, &v.Every, time.Second, 7 * Day},
		{"window", spec.Materialize.Window, &v.Window, time.Hour, 3660 * Day},
	} {
		if d.written == "" {
			continue
		}
		span, ok := ParseSpan(d.written)
		if !ok || span < d.least || span > d.most {
			return v, invalid("materialize.%s is a time from %s to %s, not %.64q", d.name, Span(d.least), Span(d.most), d.written)
		}
		*d.into = span
	}
	if len(spec.Materialize.By) > maxViewBy {
		return v, invalid("materialize.by takes %d dimensions at most", maxViewBy)
	}
	for _, name := range spec.Materialize.By {
		f, err := dimension(name)
		if err != nil {
			return v, err
		}
		// Every view has the tenant and the time.
		if name != "tenant" && f.home != inCalendar && !slices.Contains(v.By, name) {
			v.By = append(v.By, name)
		}
	}
	return v, nil
}

// A View describes a refreshable view. It keeps its metrics' aggregate states by tenant, by 15
// minutes and by its dimensions, so that it answers for any zone and any coarser grouping.
type View struct {
	// Tenant is empty if the view serves every tenant.
	Tenant, Name  string
	Every, Window time.Duration
	By            []string
	// Daily says that it keeps a rollup by UTC day too, as counters do.
	Daily bool
	// Report marks a built-in view.
	Report  bool
	metrics []*Metric
	parts   []part
}

func newView(v View, metrics ...*Metric) *View {
	for _, m := range metrics {
		m.view, v.metrics = &v, append(v.metrics, m)
		for _, p := range m.parts {
			if !slices.Contains(v.parts, p) {
				v.parts = append(v.parts, p)
			}
		}
	}
	return &v
}

func (v *View) column(p part) string { return fmt.Sprint("state_", slices.Index(v.parts, p)) }

// Current is as for a Plan.
func (v *View) Current() bool { return anyCurrent(v.metrics) }

// Covers returns the earliest time for which a query at now may rely on the view.
func (v *View) Covers(now time.Time) time.Time { return now.Add(-v.Window).Truncate(Day) }

func (v *View) holds(u uses) bool {
	return !slices.ContainsFunc(u, func(f field) bool {
		return f.name != "tenant" && f.home != inCalendar && !slices.Contains(v.By, f.name)
	})
}

// Aggregates returns what the view selects from facts: its dimensions, and its states.
func (v *View) Aggregates() (columns []string) {
	for i, name := range v.By {
		f, _ := lookup(name)
		columns = append(columns, fmt.Sprint(f.sql, " AS by_", i))
	}
	for _, p := range v.parts {
		columns = append(columns, p.function+"State"+p.level+"("+p.args+") AS "+v.column(p))
	}
	return columns
}

// Keys gives the dimensions of Aggregates their names in facts, so that the same filters run on both.
func (v *View) Keys() (columns []string) {
	var labels []string
	for i, name := range v.By {
		if key, ok := strings.CutPrefix(name, labelPrefix); ok {
			labels = append(labels, fmt.Sprint(Quote(key), ", toString(by_", i, ")"))
		} else {
			columns = append(columns, fmt.Sprint("by_", i, " AS ", name))
		}
	}
	if labels != nil {
		columns = append(columns, "map("+strings.Join(labels, ", ")+") AS labels")
	}
	return columns
}

// Finished returns the view's metrics as named columns, computed from its states.
func (v *View) Finished() (columns []string) {
	for _, m := range v.metrics {
		columns = append(columns, m.expand(m.finish, v)+" AS `"+m.Name+"`")
	}
	return columns
}
