package dashboard

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/callfold/callfold/internal/spreadsheet"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// maxMixed is how many dispositions have a colour of their own, and maxOffered how many are in the menu.
	maxMixed   = 6
	maxOffered = 50
	// maxMixRows bounds the pairs of variant and disposition that a page reads.
	maxMixRows = 10_000
)

type comparePage struct {
	*visit
	filterMenus
	Catalog answer[*pb.Catalog]
	// Rate is a metric's name or a condition, and Trials the metric that counts the calls which it is a share of.
	Rate, Trials, By string
	AskLabel         bool
	Result           answer[*pb.CompareResponse]
	Dispositions     answer[*pb.QueryResponse]
}

// ownCondition is the choice in the menu of rates that asks for a condition.
const ownCondition = "?"

func endedAs(disposition string) string { return "disposition == " + strconv.Quote(disposition) }

func (v *visit) compare() error {
	p := &comparePage{visit: v, Rate: v.Params.Get("rate"), Trials: "answered"}
	p.By, p.AskLabel = v.groupBy("agent_version")
	if p.Rate == ownCondition {
		p.Rate = strings.TrimSpace(v.Params.Get("condition"))
	}
	if v.Params.Get("among") == "calls" {
		p.Trials = "calls"
	}
	mix := v.query([]string{p.Trials}, p.By, "disposition")
	if v.csvWanted() == "dispositions" {
		return v.exportQuery("dispositions", mix)
	}
	mix.OrderBy, mix.Limit = []string{"-" + p.Trials}, maxMixRows
	ask(v, &p.Catalog, v.metrics.GetCatalog, &pb.GetCatalogRequest{Tenant: v.Tenant})
	ask(v, &p.Dispositions, v.metrics.Query, mix)
	p.load(v)
	if p.Rate == "" {
		v.pending.Wait()
		p.Rate = p.likelyRate()
	}
	req := &pb.CompareRequest{Tenant: v.Tenant, Rate: p.Rate, By: p.By, Filter: v.filter, Since: mix.Since, Until: mix.Until, TimeZone: mix.TimeZone}
	if p.Trials == "answered" && !p.OfMetric() {
		req.Where = "answered"
	}
	ask(v, &p.Result, v.metrics.Compare, req)
	v.pending.Wait()
	if v.csvWanted() == "" {
		render(v.w, httpStatus(p.Result.Err), "compare", p)
		return nil
	} else if p.Result.Err != nil {
		return p.Result.Err
	}
	table := [][]string{{p.By, "calls", "successes", "rate", "low", "high", "behind"}}
	for _, x := range p.Result.Data.Variants {
		table = append(table, []string{
			spreadsheet.Guard(x.Value), exact(x.GetCalls()), exact(x.GetSuccesses()), exactIfKnown(x.Rate), exactIfKnown(x.Low), exactIfKnown(x.High), strconv.FormatBool(x.Behind),
		})
	}
	return v.sendCSV("comparison", table)
}

// OfMetric reports whether the rate is a metric, which says itself what calls it is a share of.
func (p *comparePage) OfMetric() bool {
	return p.Params.Get("rate") != ownCondition && !strings.Contains(p.Rate, " ")
}

// commonest lists the dispositions, the most frequent first.
func (p *comparePage) commonest() []string {
	calls := map[string]float64{}
	for _, row := range p.Dispositions.Data.GetRows() {
		calls[row.By["disposition"]] += row.Values[p.Trials].GetNumberValue()
	}
	maps.DeleteFunc(calls, func(name string, n float64) bool { return name == "" || n == 0 })
	return slices.SortedFunc(maps.Keys(calls), func(a, b string) int { return cmp.Or(cmp.Compare(calls[b], calls[a]), cmp.Compare(a, b)) })
}

// likelyRate is what to compare until the user has chosen.
func (p *comparePage) likelyRate() string {
	switch names := p.commonest(); {
	case slices.Contains(names, "interested"):
		return endedAs("interested")
	case len(names) > 0:
		return endedAs(names[0])
	}
	return "connect_rate"
}

// Rates is the menu of what counts as a success.
func (p *comparePage) Rates() []choice {
	var menu []choice
	names := p.commonest()
	for _, name := range names[:min(len(names), maxOffered)] {
		menu = append(menu, choice{Value: endedAs(name), Label: "Disposition: " + name})
	}
	for _, m := range p.Catalog.Data.GetMetrics() {
		// Reach is a share of contacts, not of calls.
		if m.Unit == "ratio" && m.Name != "contact_reach" {
			menu = append(menu, choice{Value: m.Name, Label: metricTitle(m)})
		}
	}
	menu = append(menu, choice{Value: ownCondition, Label: "A condition of my own…"})
	current := cmp.Or(p.Params.Get("rate"), p.Rate)
	if i := slices.IndexFunc(menu, func(c choice) bool { return c.Value == current }); i >= 0 {
		menu[i].Selected = true
		return menu
	}
	return append(menu, choice{current, current, true})
}

// Dimensions is the menu of what to compare.
func (p *comparePage) Dimensions() []choice { return dimensionMenu(p.Catalog.Data, p.By, p.AskLabel) }

// intervals is the drawing of a comparison.
type intervals struct {
	Variants []variant
	From, To float64
}

type variant struct {
	*pb.Variant
	Name, Link        string
	Leads             bool
	LowAt, At, HighAt float64
}

// Intervals places the variants on one scale, in steps of five points, that just holds them.
func (p *comparePage) Intervals() intervals {
	d := intervals{From: 1}
	for _, x := range p.Result.Data.GetVariants() {
		d.From, d.To = min(d.From, math.Floor(20*x.GetLow())/20), max(d.To, math.Ceil(20*x.GetHigh())/20)
	}
	at := func(rate float64) float64 { return shareOf(rate-d.From, d.To-d.From) }
	for _, x := range p.Result.Data.GetVariants() {
		d.Variants = append(d.Variants, variant{
			x, groupName(p.By, x.Value), p.callsOf(map[string]string{p.By: x.Value}),
			x.Value == p.Result.Data.Leader, at(x.GetLow()), at(x.GetRate()), at(x.GetHigh()),
		})
	}
	return d
}

// A mix is each variant's share of each disposition.
type mix struct {
	// Names has Named dispositions, and then the rest if there are any.
	Names []string
	Named int
	Rows  []mixRow
}

type mixRow struct {
	Name   string
	Calls  float64
	Shares []mixShare
}

type mixShare struct {
	X, Share float64
	Link     string
}

// Mix gives the commonest dispositions, and the rest together, for the variants that were compared.
func (p *comparePage) Mix() *mix {
	names := p.commonest()
	if len(names) == 0 || p.Dispositions.Data.More || p.By == "disposition" {
		return nil
	}
	names = names[:min(len(names), maxMixed)]
	m := &mix{Names: slices.Clone(names), Named: len(names)}
	if slices.ContainsFunc(p.Dispositions.Data.Rows, func(r *pb.Row) bool {
		return !slices.Contains(names, r.By["disposition"]) && r.Values[p.Trials].GetNumberValue() > 0
	}) {
		m.Names = append(m.Names, "other or none")
	}
	for _, x := range p.Result.Data.GetVariants() {
		row, calls := mixRow{Name: groupName(p.By, x.Value)}, make([]float64, len(m.Names))
		for _, r := range p.Dispositions.Data.Rows {
			if n := r.Values[p.Trials].GetNumberValue(); n > 0 && r.By[p.By] == x.Value {
				i := slices.Index(names, r.By["disposition"])
				if i < 0 {
					i = len(names)
				}
				calls[i] += n
				row.Calls += n
			}
		}
		var left float64
		for i, n := range calls {
			share := mixShare{X: left, Share: shareOf(n, row.Calls)}
			if i < len(names) {
				share.Link = p.callsOf(map[string]string{p.By: x.Value, "disposition": names[i]})
			}
			row.Shares, left = append(row.Shares, share), left+share.Share
		}
		m.Rows = append(m.Rows, row)
	}
	return m
}
