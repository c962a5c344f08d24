package dashboard

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// maxGroups is how many groups a page shows, by their number of calls. The CSV has them all.
	maxGroups = 50
	// A group stands out if it has standOutCalls calls and differs from the whole by standOutShare of it.
	// That draws the eye; whether a difference is real is what the comparison page is for.
	standOutCalls = 100
	standOutShare = 0.25
)

// A breakdown is one metric for each value of a dimension.
type breakdown struct {
	Metric *pb.MetricInfo
	By     string
	Groups []group
	More   bool
	// Overall is the metric over all groups, and OverallAt its place on the bars, if groups can be held against it.
	Overall   string
	OverallAt float64
}

type group struct {
	Name, Link, Figure, Difference string
	Calls, Bar                     float64
	StandsOut                      bool

	value float64
	key   string
}

// hasNorm reports whether a metric of a group can be held against that of all calls, as a sum cannot.
func hasNorm(m *pb.MetricInfo) bool {
	return m.Unit == "ratio" || !m.Custom && (m.Unit == "seconds" || m.Unit == "ms")
}

// breakDown lays out rows that hold the metric and "calls". overall may be nil.
func (s *selection) breakDown(m *pb.MetricInfo, by string, res, overall *pb.QueryResponse) *breakdown {
	b := &breakdown{Metric: m, By: by, More: res.GetMore()}
	var norm, longest float64
	if rows := overall.GetRows(); len(rows) == 1 && hasNorm(m) {
		if norm, _ = numeric(rows[0].Values[m.Name]); norm > 0 {
			b.Overall, longest = figure(m, rows[0]), norm
		}
	}
	for _, row := range res.GetRows() {
		value, known := numeric(row.Values[m.Name])
		g := group{
			Name: groupName(by, row.By[by]), Link: s.callsOf(row.By), Figure: figure(m, row),
			Calls: row.Values["calls"].GetNumberValue(), value: value, key: row.By[by],
		}
		if known && norm > 0 {
			g.Difference = difference(m.Unit, value-norm)
			g.StandsOut = g.Calls >= standOutCalls && math.Abs(value-norm) >= standOutShare*norm
		}
		b.Groups, longest = append(b.Groups, g), max(longest, math.Abs(value))
	}
	for i := range b.Groups {
		b.Groups[i].Bar = shareOf(math.Abs(b.Groups[i].value), longest)
	}
	b.OverallAt = shareOf(norm, longest)
	slices.SortStableFunc(b.Groups, func(x, y group) int {
		if by == "attempt" || by == "hour_of_day" || by == "day_of_week" {
			first, _ := strconv.Atoi(x.key)
			second, _ := strconv.Atoi(y.key)
			return cmp.Compare(first, second)
		}
		return cmp.Compare(y.value, x.value)
	})
	return b
}

func difference(unit string, by float64) string {
	size := inUnit(unit, math.Abs(by))
	if unit == "ratio" {
		size = strconv.FormatFloat(100*math.Abs(by), 'f', 1, 64) + " pts"
	}
	switch {
	case !strings.ContainsAny(size, "123456789"):
		return size
	case by < 0:
		return "−" + size
	}
	return "+" + size
}
