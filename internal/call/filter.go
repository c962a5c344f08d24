package call

import (
	"slices"
	"strings"

	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Condition is one field of a filter and the value it must have. An empty Value picks calls that lack it.
type Condition struct {
	// Column is the field's column. For a label it is empty, and Label is its name.
	Column, Label string
	Value         string
	of            func(*pb.Call) string
}

// A Filter is a CallFilter that has been checked. An empty Tenant means every tenant.
type Filter struct {
	*pb.CallFilter
	Conditions []Condition
}

// maxConditions is far more than a call has fields.
const maxConditions = 64

// NewFilter checks f, which may be nil, and confines it to a tenant.
func NewFilter(tenant string, f *pb.CallFilter) (*Filter, error) {
	filter := &Filter{CallFilter: &pb.CallFilter{
		Tenant: tenant, CallId: f.GetCallId(), Phone: Phone(Clean(f.GetPhone())),
		Status: f.GetStatus(), Since: f.GetSince(), Until: f.GetUntil(),
	}}
	switch {
	case Clean(tenant) != tenant || Clean(filter.CallId) != filter.CallId:
		return nil, problem.New(problem.Invalid, "the filter's tenant or call_id holds NUL or invalid UTF-8")
	case f.GetPhone() != "" && filter.Phone == "":
		return nil, problem.New(problem.Invalid, "the filter's phone has no digits")
	case (filter.Since != nil && !filter.Since.IsValid()) || (filter.Until != nil && !filter.Until.IsValid()):
		return nil, problem.New(problem.Invalid, "the filter's since or until is not a valid time")
	case len(f.GetFields()) > maxConditions || len(filter.Status) > maxConditions:
		return nil, problem.New(problem.Invalid, "a filter takes at most %d fields and %[1]d statuses", maxConditions)
	}
	pairs := [][2]string{}
	for name, value := range f.GetFields() {
		pairs = append(pairs, [2]string{name, value})
	}
	for _, id := range [][2]string{{"provider_call_id", f.GetProviderCallId()}, {"parent_call_id", f.GetParentCallId()}} {
		if id[1] != "" {
			pairs = append(pairs, id)
		}
	}
	// A fixed order gives a fixed statement, which PostgreSQL then prepares once.
	slices.SortFunc(pairs, func(a, b [2]string) int { return strings.Compare(a[0], b[0]) })
	for _, pair := range pairs {
		c, err := condition(Clean(pair[0]), Clean(pair[1]))
		if err != nil {
			return nil, err
		}
		filter.Conditions = append(filter.Conditions, c)
	}
	return filter, nil
}

// EnumName is an enum's name, or "" if it is unspecified.
func EnumName[E interface {
	~int32
	String() string
}](e E) string {
	if e == 0 {
		return ""
	}
	return e.String()
}

func condition(name, value string) (Condition, error) {
	if label, ok := strings.CutPrefix(name, "labels."); ok && label != "" {
		return Condition{Label: label, Value: value, of: func(c *pb.Call) string { return c.Labels[label] }}, nil
	}
	switch name {
	case "direction":
		return Condition{Column: name, Value: strings.ToUpper(value), of: func(c *pb.Call) string { return EnumName(c.Direction) }}, nil
	case "answered_by":
		return Condition{Column: name, Value: strings.ToUpper(value), of: func(c *pb.Call) string { return EnumName(c.AnsweredBy) }}, nil
	}
	names := []string{"direction", "answered_by"}
	for _, f := range TextFields {
		if f.limit > MaxIDBytes {
			continue
		}
		if f.Name == name {
			return Condition{Column: f.Column, Value: value, of: func(c *pb.Call) string { return *f.Of(c) }}, nil
		}
		names = append(names, f.Name)
	}
	return Condition{}, problem.New(problem.Invalid, "calls cannot be filtered on %.64q; use %s or labels.KEY", name, strings.Join(names, ", "))
}

// Covers reports whether a call with this key could match.
func (f *Filter) Covers(k Key) bool {
	return (f.Tenant == "" || f.Tenant == k.Tenant) && (f.CallId == "" || f.CallId == k.ID)
}

// Matches reports whether the filter picks the call.
func (f *Filter) Matches(c *pb.Call) bool {
	started := micros(c.StartedAt)
	return f.Covers(Key{Tenant: c.Tenant, ID: c.CallId}) &&
		(f.Phone == "" || f.Phone == Phone(c.From) || f.Phone == Phone(c.To)) &&
		(len(f.Status) == 0 || slices.Contains(f.Status, c.Status)) &&
		(f.Since == nil || started >= micros(f.Since)) &&
		(f.Until == nil || started < micros(f.Until)) &&
		!slices.ContainsFunc(f.Conditions, func(cond Condition) bool { return cond.of(c) != cond.Value })
}
