package dashboard

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/spreadsheet"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// tileMetrics are all held in counters, and are asked for together.
var tileMetrics = []string{
	"calls", "answered", "connect_rate", "failure_rate", "talk_minutes", "avg_talk_seconds", "p95_turn_latency_ms",
}

type overviewPage struct {
	*visit
	filterMenus
	Catalog *pb.Catalog
	// Metric is drawn over time, and broken down By a dimension.
	Metric   *pb.MetricInfo
	By       string
	AskLabel bool
	Grains   []choice

	Live   answer[*liveCalls]
	Totals answer[*pb.QueryResponse]
	Volume answer[*pb.QueryResponse]
	Funnel answer[*pb.FunnelResponse]
	Groups answer[*pb.QueryResponse]
	// Trend and overall are Volume and Totals, where those hold Metric.
	Trend, overall *answer[*pb.QueryResponse]
	// last is the tile after tileMetrics: the cost, for a key that may see it.
	last     *pb.MetricInfo
	lastTile answer[*pb.QueryResponse]
	period   grain
}

// inCurrencies adds the grouping that money needs, since amounts in different currencies are never added.
func inCurrencies(m *pb.MetricInfo, by ...string) []string {
	if m.GetUnit() == "money" {
		return append(by, "currency")
	}
	return by
}

// statesCost is false for the group of calls that have neither a currency nor an amount.
func statesCost(row *pb.Row, metric string) bool {
	amount, known := numeric(row.Values[metric])
	return known && (amount != 0 || row.By["currency"] != "")
}

func (v *visit) overview() (err error) {
	p := &overviewPage{visit: v}
	if p.Catalog, err = v.metrics.GetCatalog(v.ctx, &pb.GetCatalogRequest{Tenant: v.Tenant}); err != nil {
		return err
	}
	name := cmp.Or(v.Params.Get("metric"), "connect_rate")
	if p.Metric = metricInfo(p.Catalog, name); p.Metric == nil {
		return invalid("there is no metric %.64q here", name)
	}
	p.By, p.AskLabel = v.groupBy("region")
	p.period, p.Grains = v.grain()

	totals, volume := v.query(tileMetrics), v.query([]string{"calls", "answered", "connect_rate"})
	trend := v.query([]string{name}, inCurrencies(p.Metric)...)
	volume.Grain, trend.Grain = p.period.name, p.period.name
	groups := v.query([]string{name, "calls"}, inCurrencies(p.Metric, p.By)...)
	groups.OrderBy = []string{"-calls"}
	funnel := &pb.FunnelRequest{Tenant: v.Tenant, Filter: v.filter, Since: totals.Since, Until: totals.Until, TimeZone: totals.TimeZone}
	switch table := v.csvWanted(); table {
	case "":
	case "funnel":
		return v.exportFunnel(funnel)
	default:
		return v.exportQuery(table, map[string]*pb.QueryRequest{"totals": totals, "volume": volume, "trend": trend, "breakdown": groups}[table])
	}

	groups.Limit = maxGroups
	ask(v, &p.Totals, v.metrics.Query, totals)
	ask(v, &p.Volume, v.metrics.Query, volume)
	ask(v, &p.Groups, v.metrics.Query, groups)
	ask(v, &p.Funnel, v.metrics.Funnel, funnel)
	if p.Trend = &p.Volume; !slices.Contains(volume.Metrics, name) {
		p.Trend = new(answer[*pb.QueryResponse])
		ask(v, p.Trend, v.metrics.Query, trend)
	}
	if p.overall = &p.Totals; !slices.Contains(tileMetrics, name) && hasNorm(p.Metric) {
		p.overall = new(answer[*pb.QueryResponse])
		ask(v, p.overall, v.metrics.Query, v.query([]string{name}))
	}
	if p.last = metricInfo(p.Catalog, "voicemail_rate"); v.Can(auth.Costs) {
		p.last = metricInfo(p.Catalog, "cost")
	}
	ask(v, &p.lastTile, v.metrics.Query, v.query([]string{p.last.GetName()}, inCurrencies(p.last)...))
	p.load(v)
	p.Live.Data, p.Live.Err = v.countLive()
	v.pending.Wait()
	render(v.w, httpStatus(p.Totals.Err), "overview", p)
	return nil
}

// A tile is one metric over the whole selection.
type tile struct {
	Metric *pb.MetricInfo
	// Figures has one entry for each currency.
	Figures  []string
	Link     string
	Selected bool
	Fresh    *freshness
	Err      error
}

func (v *visit) tile(m *pb.MetricInfo, from answer[*pb.QueryResponse]) tile {
	here := v.selection
	here.Path = "/"
	t := tile{Metric: m, Link: here.Here("metric", m.GetName()), Selected: m.GetName() == cmp.Or(v.Params.Get("metric"), "connect_rate"), Err: from.Err}
	for _, row := range from.Data.GetRows() {
		if m.GetUnit() != "money" || statesCost(row, m.Name) {
			t.Figures = append(t.Figures, figure(m, row))
		}
	}
	if len(t.Figures) == 0 {
		t.Figures = []string{unknown}
	}
	return t
}

// Tiles are the built-in metrics.
func (p *overviewPage) Tiles() (tiles []tile) {
	for _, name := range tileMetrics {
		tiles = append(tiles, p.tile(metricInfo(p.Catalog, name), p.Totals))
	}
	return append(tiles, p.tile(p.last, p.lastTile))
}

// Empty reports whether no ended call is selected.
func (p *overviewPage) Empty() bool {
	rows := p.Totals.Data.GetRows()
	return len(rows) == 1 && rows[0].Values["calls"].GetNumberValue() == 0
}

// CustomTiles is the address of the custom metrics' tiles, if there are any.
func (p *overviewPage) CustomTiles() string {
	if !slices.ContainsFunc(p.Catalog.Metrics, (*pb.MetricInfo).GetCustom) {
		return ""
	}
	tiles := p.selection
	tiles.Path = "/tiles"
	return tiles.Here()
}

// VolumeChart draws calls over time.
func (p *overviewPage) VolumeChart() *chart {
	return volumeChart(p.period, p.periods(p.period, p.Volume.Data.GetRows()))
}

// TrendChart draws the chosen metric over time.
func (p *overviewPage) TrendChart() *chart {
	return lineChart(p.Metric, p.period, p.periods(p.period, p.Trend.Data.GetRows()))
}

// Metrics is the menu of every metric.
func (p *overviewPage) Metrics() (menu []choice) {
	for _, m := range p.Catalog.Metrics {
		menu = append(menu, choice{m.Name, metricTitle(m), m == p.Metric})
	}
	return menu
}

// Dimensions is the menu of the breakdown.
func (p *overviewPage) Dimensions() []choice { return dimensionMenu(p.Catalog, p.By, p.AskLabel) }

// Breakdown is the chosen metric for each group.
func (p *overviewPage) Breakdown() *breakdown {
	return p.breakDown(p.Metric, p.By, p.Groups.Data, p.overall.Data)
}

const (
	// maxCustomTiles bounds the queries of one page. The other metrics are in the breakdown's menu.
	maxCustomTiles = 12
	// customTilesAtOnce leaves room for the tenant's other queries, since these may read single calls.
	customTilesAtOnce = 2
)

type tilesPage struct {
	Tiles   []tile
	LeftOut int
}

// customTiles is loaded after the overview, which a slow metric would otherwise hold up.
// Each metric has its own query, so that it can use its own view and fail alone.
func (v *visit) customTiles() error {
	catalog, err := v.metrics.GetCatalog(v.ctx, &pb.GetCatalogRequest{Tenant: v.Tenant})
	if err != nil {
		return err
	}
	custom := slices.DeleteFunc(catalog.Metrics, func(m *pb.MetricInfo) bool { return !m.Custom })
	p := tilesPage{Tiles: make([]tile, min(len(custom), maxCustomTiles)), LeftOut: max(len(custom)-maxCustomTiles, 0)}
	var group errgroup.Group
	group.SetLimit(customTilesAtOnce)
	for i, m := range custom[:len(p.Tiles)] {
		group.Go(func() error {
			res, err := v.metrics.Query(v.ctx, v.query([]string{m.Name}, inCurrencies(m)...))
			p.Tiles[i] = v.tile(m, answer[*pb.QueryResponse]{res, err})
			p.Tiles[i].Fresh = v.Fresh(res)
			return nil
		})
	}
	err = group.Wait()
	render(v.w, httpStatus(err), "tiles", p)
	return err
}

// exportQuery sends a query's whole answer, with values as the API gives them.
func (v *visit) exportQuery(name string, q *pb.QueryRequest) error {
	if q == nil {
		return invalid("this page has no table %.64q", name)
	}
	res, err := v.metrics.Query(v.ctx, q)
	if err != nil {
		return err
	}
	return v.sendCSV(name, v.queryTable(q, res))
}

func (s *selection) queryTable(q *pb.QueryRequest, res *pb.QueryResponse) [][]string {
	table := [][]string{slices.Concat([]string{"time"}, q.By, q.Metrics)}
	for _, row := range res.Rows {
		cells := []string{s.format(row.Time, time.RFC3339)}
		for _, dimension := range q.By {
			cells = append(cells, spreadsheet.Guard(row.By[dimension]))
		}
		for _, metric := range q.Metrics {
			cells = append(cells, raw(row.Values[metric]))
		}
		table = append(table, cells)
	}
	if q.Grain == "" {
		for i := range table {
			table[i] = table[i][1:]
		}
	}
	return table
}

func (v *visit) exportFunnel(req *pb.FunnelRequest) error {
	res, err := v.metrics.Funnel(v.ctx, req)
	if err != nil {
		return err
	}
	table := [][]string{{"status", "calls", "of_all", "of_previous", "avg_seconds"}}
	for _, s := range res.Steps {
		table = append(table, []string{s.Status.String(), exact(s.GetCalls()), exactIfKnown(s.OfAll), exactIfKnown(s.OfPrevious), exactIfKnown(s.AvgSeconds)})
	}
	return v.sendCSV("funnel", table)
}
