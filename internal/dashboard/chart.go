package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// midnight returns the first instant of a date in a zone, where the clocks may skip 00:00.
func midnight(date time.Time, zone *time.Location) time.Time {
	t := time.Date(date.Year(), date.Month(), date.Day(), 0, 0, 0, 0, zone)
	if t.Day() != date.Day() {
		_, t = t.ZoneBounds()
	}
	return t
}

// startOf returns the start of the period that holds t, by the calendar of t's zone.
func startOf(grain string, t time.Time) time.Time {
	date := time.Date(t.Year(), t.Month(), t.Day(), 0, 0, 0, 0, time.UTC)
	switch grain {
	case "hour":
		return t.Truncate(time.Minute).Add(-time.Duration(t.Minute()) * time.Minute)
	case "week":
		date = date.AddDate(0, 0, -(int(t.Weekday())+6)%7)
	case "month":
		date = date.AddDate(0, 0, 1-t.Day())
	}
	return midnight(date, t.Location())
}

// A grain is a length of period. A step from the start of one period lands inside the next.
type grain struct {
	name         string
	step         time.Duration
	tick, period string
	// usual is the longest span for which it is the default, and longest the longest for which it is offered.
	usual, longest time.Duration
}

var grains = []grain{
	{"hour", time.Hour, "15:04", "Mon 2 Jan, 15:04", 3 * day, 15 * day},
	{"day", 36 * time.Hour, "2 Jan", "Mon 2 Jan 2006", 100 * day, 400 * day},
	{"week", 8 * day, "2 Jan", "Week of 2 Jan 2006", 800 * day, math.MaxInt64},
	{"month", 35 * day, "Jan 2006", "January 2006", math.MaxInt64, math.MaxInt64},
}

// grain returns the grain to draw, and the menu of those that fit the span.
func (s *selection) grain() (chosen grain, menu []choice) {
	length := 2 * 365 * day
	if !s.since.IsZero() {
		length = cmp.Or(s.until, s.now).Sub(s.since)
	}
	offered := slices.DeleteFunc(slices.Clone(grains), func(g grain) bool { return length > g.longest })
	i := slices.IndexFunc(offered, func(g grain) bool { return g.name == s.Params.Get("grain") })
	if i < 0 {
		i = slices.IndexFunc(offered, func(g grain) bool { return length <= g.usual })
	}
	for j, g := range offered {
		menu = append(menu, choice{g.name, title(g.name), i == j})
	}
	return offered[i], menu
}

// A period is one step along a chart, with or without calls.
type period struct {
	start time.Time
	// partial is true if the span, or the present, cuts it short.
	partial bool
	rows    []*pb.Row
}

// periods lays rows, which are in order of time, over the selected span.
func (s *selection) periods(g grain, rows []*pb.Row) (periods []period) {
	if len(rows) == 0 {
		return nil
	}
	end := s.now
	if !s.until.IsZero() && s.until.Before(end) {
		end = s.until
	}
	for at := startOf(g.name, cmp.Or(s.since, rows[0].Time.AsTime()).In(s.Zone)); at.Before(end) || len(rows) > 0; {
		next := startOf(g.name, at.Add(g.step))
		p := period{start: at, partial: at.Before(s.since) || next.After(end)}
		for ; len(rows) > 0 && rows[0].Time.AsTime().Before(next); rows = rows[1:] {
			p.rows = append(p.rows, rows[0])
		}
		periods, at = append(periods, p), next
	}
	return periods
}

// A chart is a drawing over time. Positions are shares of its size, so that it fits any screen and its text does not scale.
type chart struct {
	Label   string
	Grid    []mark
	Ticks   []mark
	Columns []column
	Lines   []line
}

type mark struct {
	At   float64
	Text string
}

type column struct {
	X, Width float64
	// Bars are drawn one over the other.
	Bars    []bar
	Tip     string
	Partial bool
}

type bar struct{ X, Y, Width, Height float64 }

// A line is an SVG path in a box of 100 by 100.
type line struct{ Name, Path string }

// An axis maps values to heights.
type axis struct{ low, high float64 }

// y is 0 at the top.
func (a axis) y(n float64) float64 { return 1 - shareOf(n-a.low, a.high-a.low) }

// newChart draws the frame for values from low to high, with a column for each period.
func newChart(label, unit string, g grain, periods []period, low, high float64) (*chart, axis) {
	const gridLines, ticks = 4, 7
	rough := cmp.Or(high-low, 1) / gridLines
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	if unit == "count" {
		step = max(step, 1)
	}
	first := math.Floor(low / step)
	last := max(math.Ceil(high/step), first+1)
	c, a := &chart{Label: label}, axis{first * step, last * step}
	for i := first; i <= last; i++ {
		c.Grid = append(c.Grid, mark{a.y(i * step), axisLabel(unit, i*step)})
	}
	width, every := 1/float64(len(periods)), (len(periods)+ticks-1)/ticks
	if g.name == "hour" && len(periods) > 72 {
		g.tick = "2 Jan"
	}
	for i, p := range periods {
		col := column{X: float64(i) * width, Width: width, Tip: p.start.Format(g.period), Partial: p.partial}
		if p.partial {
			col.Tip += " (in part)"
		}
		if c.Columns = append(c.Columns, col); i%every == every/2 {
			c.Ticks = append(c.Ticks, mark{col.X + width/2, p.start.Format(g.tick)})
		}
	}
	return c, a
}

func axisLabel(unit string, n float64) string {
	switch size := math.Abs(n); {
	case unit == "ratio":
		return rounded(100*n, 2) + "%"
	case unit == "seconds":
		return rounded(n, 2) + " s"
	case unit == "ms":
		return rounded(n/1000, 3) + " s"
	case size >= 1e6:
		return rounded(n/1e6, 1) + "M"
	case size >= 1e3:
		return rounded(n/1e3, 1) + "k"
	}
	return rounded(n, 4)
}

func (p period) sum(metric string) (total float64) {
	for _, row := range p.rows {
		total += row.Values[metric].GetNumberValue()
	}
	return total
}

// volumeChart draws calls, and over them those that were answered.
func volumeChart(g grain, periods []period) *chart {
	if len(periods) == 0 {
		return nil
	}
	var most float64
	for _, p := range periods {
		most = max(most, p.sum("calls"))
	}
	c, a := newChart("Calls and answered calls by "+g.name, "count", g, periods, 0, most)
	for i, p := range periods {
		col := &c.Columns[i]
		width := min(0.72*col.Width, 0.08)
		for _, metric := range []string{"calls", "answered"} {
			n := p.sum(metric)
			col.Bars = append(col.Bars, bar{col.X + (col.Width-width)/2, a.y(n), width, 1 - a.y(n)})
			col.Tip += "\n" + title(metric) + ": " + count(n)
		}
	}
	return c
}

// lineChart draws a metric, with a line for each currency if it is money. A period with nothing to measure is a gap.
func lineChart(m *pb.MetricInfo, g grain, periods []period) *chart {
	var low, high float64
	var currencies []string
	for _, p := range periods {
		for _, row := range p.rows {
			if n, ok := numeric(row.Values[m.Name]); ok && (m.Unit != "money" || statesCost(row, m.Name)) {
				low, high, currencies = min(low, n), max(high, n), append(currencies, row.By["currency"])
			}
		}
	}
	if len(currencies) == 0 {
		return nil
	}
	c, a := newChart(metricTitle(m)+" by "+g.name, m.Unit, g, periods, low, high)
	for _, currency := range distinct(currencies) {
		var path strings.Builder
		joined := false
		for i, p := range periods {
			var row *pb.Row
			if j := slices.IndexFunc(p.rows, func(r *pb.Row) bool { return r.By["currency"] == currency }); j >= 0 {
				row = p.rows[j]
			}
			n, known := numeric(row.GetValues()[m.Name])
			if col := &c.Columns[i]; known {
				x, y := 100*(col.X+col.Width/2), 100*a.y(n)
				if !joined {
					fmt.Fprintf(&path, "M%.2f %.2f", x, y)
				}
				// After a move this has no length, and its round cap shows a lone value as a dot.
				fmt.Fprintf(&path, "L%.2f %.2f", x, y)
				col.Tip += "\n" + metricTitle(m) + ": " + figure(m, row)
			}
			joined = known
		}
		c.Lines = append(c.Lines, line{currency, path.String()})
	}
	return c
}
