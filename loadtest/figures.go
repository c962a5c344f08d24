package loadtest

import (
	"fmt"
	"slices"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// A figure is one row of the table and, if it is a headline, one panel of the chart.
type figure struct {
	name     string
	decimals int
	// of returns 0 for a path that has no such figure.
	of func(*PathRun) float64
	// better is set for a headline, which is compared between paths.
	better direction
}

type direction string

const lower, higher direction = "lower", "higher"

var english = message.NewPrinter(language.English)

func (f *figure) format(value float64) string { return english.Sprintf("%.*f", f.decimals, value) }

// figures lists those that at least one path has.
func (c *Comparison) figures() []figure {
	aCall := func(of func(*PathRun) int64) func(*PathRun) float64 {
		return func(r *PathRun) float64 { return float64(of(r)) / float64(c.Calls) }
	}
	cpu := func(name string, of func(*CPU) float64) figure {
		return figure{"CPU seconds: " + name, 2, func(r *PathRun) float64 {
			if r.CPUSeconds == nil {
				return 0
			}
			return of(r.CPUSeconds)
		}, ""}
	}
	rate := figure{"reports a second", 0, func(r *PathRun) float64 { return r.ReportsPerSecond }, ""}
	resources := []figure{
		cpu("server", func(c *CPU) float64 { return c.Server }), cpu("PostgreSQL", func(c *CPU) float64 { return c.Postgres }),
		cpu("Redis", func(c *CPU) float64 { return c.Redis }), cpu("ClickHouse", func(c *CPU) float64 { return c.ClickHouse }),
		cpu("load test", func(c *CPU) float64 { return c.Sender }),
		{"server's peak memory, MB", 0, func(r *PathRun) float64 { return float64(r.ServerPeakBytes) / 1e6 }, ""},
	}
	var list []figure
	switch c.Test {
	case "cdc":
		list = []figure{
			{"row changes a call", 2, aCall(func(r *PathRun) int64 { return r.RowChanges }), lower},
			{"CDC bytes a call", 0, aCall(func(r *PathRun) int64 { return r.CDCBytes }), lower},
			{"WAL bytes a call", 0, aCall(func(r *PathRun) int64 { return r.WALBytes }), lower},
			{"row changes a call, all tables", 2, aCall(func(r *PathRun) int64 { return r.AllRowChanges }), ""},
			{"CDC bytes a call, all tables", 0, aCall(func(r *PathRun) int64 { return r.AllCDCBytes }), ""},
			{english.Sprintf("CDC GB a month, at %d calls a day", c.CallsADay), 1, func(r *PathRun) float64 { return r.CDCGBAMonth }, ""},
			{fmt.Sprintf("price a month, at %g a GB", c.PricePerGB), 2, func(r *PathRun) float64 { return r.CDCPriceAMonth }, ""},
		}
	case "throughput":
		rate.better = higher
		list = []figure{rate, {"seconds", 2, func(r *PathRun) float64 { return r.Seconds }, ""}}
	default:
		list = []figure{
			{"ack p50, ms", 1, func(r *PathRun) float64 { return r.AckP50MS }, lower},
			{"ack p99, ms", 1, func(r *PathRun) float64 { return r.AckP99MS }, lower},
			{"outcome to counted p50, ms", 0, func(r *PathRun) float64 { return r.FreshP50MS }, ""},
			{"outcome to counted p99, ms", 0, func(r *PathRun) float64 { return r.FreshP99MS }, ""},
			rate,
			{"Redis bytes a live call", 0, func(r *PathRun) float64 { return float64(r.RedisBytesPerLiveCall) }, ""},
			{"of which spoken text", 0, func(r *PathRun) float64 { return float64(r.TextBytesPerLiveCall) }, ""},
		}
	}
	return slices.DeleteFunc(append(list, resources...), func(f figure) bool {
		return !slices.ContainsFunc(c.Paths(), func(path Path) bool { return f.of(c.Runs[path]) != 0 })
	})
}

// advantage is how many times better than a baseline callfold did, which is below 1 if it did worse.
func (c *Comparison) advantage(f *figure, path Path) (float64, bool) {
	if f.better == "" || path == Callfold || c.Runs[Callfold] == nil {
		return 0, false
	}
	return f.better.advantage(f.of(c.Runs[Callfold]), f.of(c.Runs[path])), true
}

// Title says what was run.
func (c *Comparison) Title() string {
	title := english.Sprintf("%s on %s: %d calls, %d reports", c.Test, c.Workload, c.Calls, c.Reports)
	if c.LiveCalls > 0 {
		title = english.Sprintf("%s on %s: %d live calls, %d reports", c.Test, c.Workload, c.LiveCalls, c.Reports)
	}
	if c.Unary {
		title += ", one an RPC"
	}
	if c.Speed > 1 {
		title += fmt.Sprintf(", time %gx faster", c.Speed)
	}
	return title
}

// Table returns a column for each path and a row for each figure.
func (c *Comparison) Table() (header []string, rows [][]string) {
	row := func(name string, cell func(Path) string) []string {
		cells := []string{name}
		for _, path := range c.Paths() {
			cells = append(cells, cell(path))
		}
		return cells
	}
	for _, f := range c.figures() {
		rows = append(rows, row(f.name, func(path Path) string {
			if value := f.of(c.Runs[path]); value != 0 {
				return f.format(value)
			}
			return "-"
		}))
		if f.better != "" && c.Runs[Callfold] != nil && len(c.Runs) > 1 {
			rows = append(rows, row("  callfold's advantage", func(path Path) string {
				if times, ok := c.advantage(&f, path); ok {
					return fmt.Sprintf("%.2fx", times)
				}
				return ""
			}))
		}
	}
	rows = append(rows, row("wrong calls", func(path Path) string { return english.Sprint(c.Runs[path].WrongCalls) }))
	return row("", func(path Path) string { return string(path) }), rows
}
