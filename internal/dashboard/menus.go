package dashboard

import (
	"maps"
	"slices"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// maxCombinations bounds the one query that fills all the filter menus. The busiest come first.
const maxCombinations = 5000

// filterMenus are the menus of the filter bar.
type filterMenus struct {
	of     *selection
	values answer[*pb.QueryResponse]
}

func (m *filterMenus) load(v *visit) {
	if m.of = &v.selection; v.refreshing() {
		return
	}
	q := v.query([]string{"calls"}, menuDimensions...)
	q.Filter, q.OrderBy, q.Limit = nil, []string{"-calls"}, maxCombinations
	ask(v, &m.values, v.metrics.Query, q)
}

type menu struct {
	Name    string
	Choices []choice
}

// Menus lists each dimension's values in the selected time.
func (m *filterMenus) Menus() (menus []menu) {
	for _, name := range menuDimensions {
		seen := map[string]bool{}
		for _, row := range m.values.Data.GetRows() {
			seen[row.By[name]] = true
		}
		delete(seen, "")
		menus = append(menus, menu{name, choices(slices.Sorted(maps.Keys(seen)), m.of.filter[name])})
	}
	return menus
}

// dimensionMenu lists what calls can be grouped by. A label is named in a field of its own.
func dimensionMenu(catalog *pb.Catalog, current string, askLabel bool) []choice {
	if askLabel {
		current = ""
	}
	var names []string
	for _, d := range catalog.GetDimensions() {
		if d.Name != anyLabel {
			names = append(names, d.Name)
		}
	}
	return append(labelled(choices(names, current), title), choice{anyLabel, "A label…", askLabel})
}

// anyLabel is how the catalog writes the dimensions that labels are.
const anyLabel = "labels.KEY"

// groupBy returns the dimension that the address names, and whether a label has yet to be named.
func (s *selection) groupBy(fallback string) (dimension string, askLabel bool) {
	switch by, label := s.Params.Get("by"), s.Params.Get("label"); {
	case by == anyLabel && label != "":
		return "labels." + label, false
	case by == anyLabel || by == "":
		return fallback, by == anyLabel
	default:
		return by, false
	}
}

func metricInfo(catalog *pb.Catalog, name string) *pb.MetricInfo {
	for _, m := range catalog.GetMetrics() {
		if m.Name == name {
			return m
		}
	}
	return nil
}
