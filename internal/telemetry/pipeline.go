package telemetry

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/callfold/callfold/internal/auth"
	pb "github.com/callfold/callfold/proto/callfold/v1"
	"github.com/callfold/callfold/statecache"
)

// scrapeTimeout keeps a store that hangs from costing the whole scrape, which Prometheus gives 10 s.
const scrapeTimeout = 4 * time.Second

// Pipeline collects the state of the write path at each scrape. What a store cannot answer is left out.
type Pipeline struct {
	Operator pb.OperatorServiceServer
	Metrics  pb.MetricsServiceServer
	Cache    *statecache.Cache
	// Stores holds a check of each store, by name.
	Stores map[string]func(context.Context) error
}

// Describe sends nothing, which lets the set of metrics vary between scrapes.
func (*Pipeline) Describe(chan<- *prometheus.Desc) {}

// A scrape takes samples.
type scrape chan<- prometheus.Metric

func (s scrape) gauge(name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("callfold_"+name, help, nil, labels), prometheus.GaugeValue, value)
}

func (s scrape) counter(name, help string, value float64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("callfold_"+name+"_total", help, nil, nil), prometheus.CounterValue, value)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// Collect implements prometheus.Collector.
func (p *Pipeline) Collect(samples chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(auth.With(context.Background(), &auth.Principal{Scopes: auth.Scopes}), scrapeTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, collect := range []func(context.Context, scrape){p.writes, p.redis, p.views} {
		wg.Go(func() { collect(ctx, samples) })
	}
	for name, ping := range p.Stores {
		wg.Go(func() {
			scrape(samples).gauge("store_up", "1 if the store answers.", oneIf(ping(ctx) == nil), prometheus.Labels{"store": name})
		})
	}
	wg.Wait()
}

func (p *Pipeline) writes(ctx context.Context, s scrape) {
	state, err := p.Operator.GetPipeline(ctx, new(pb.GetPipelineRequest))
	if err != nil {
		return
	}
	own := state.Process
	s.counter("reports_accepted", "Reports that this process acknowledged.", own.GetReportsAccepted())
	s.counter("reports_rejected", "Reports that this process refused as invalid.", own.GetReportsRejected())
	s.counter("rows_inserted", "Rows of calls that this process inserted.", own.GetRowsInserted())
	s.counter("rows_updated", "Rows of calls that this process wrote again.", own.GetRowsUpdated())
	s.counter("facts_shipped", "Facts that this process sent to ClickHouse.", own.GetFactsShipped())
	for stage, backlog := range map[string]*pb.Backlog{"write": state.Calls, "ship": state.Facts} {
		if labels := (prometheus.Labels{"stage": stage}); backlog != nil {
			s.gauge("backlog", "Calls due to be written, or facts due to be shipped.", backlog.GetCount(), labels)
			s.gauge("backlog_age_seconds", "How long the oldest of them has been due.", backlog.GetLagSeconds(), labels)
		}
	}
	if state.Calls != nil && state.Facts != nil {
		s.gauge("freshness_seconds", "How far the counters are behind.", max(state.Calls.GetLagSeconds(), state.Facts.GetLagSeconds()), nil)
	}
	if r := state.Reconciliation; r != nil {
		s.gauge("reconcile_timestamp_seconds", "When the last reconciliation ended.", float64(r.FinishedAt.GetSeconds()), nil)
		s.gauge("reconcile_differences", "Tenants' days on which it found ClickHouse wrong.", r.GetDifferences(), nil)
		s.gauge("reconcile_agrees", "1 if it finished and left nothing wrong.", oneIf(r.GetAgrees()), nil)
	}
}

func (p *Pipeline) redis(ctx context.Context, s scrape) {
	if live, err := p.Cache.CountLive(ctx); err == nil {
		s.gauge("live_calls", "Calls whose outcome is not stored yet.", float64(live), nil)
	}
	if aside, err := p.Cache.CountSetAside(ctx); err == nil {
		s.gauge("calls_set_aside", "Calls that could not be stored, and wait in Redis.", float64(aside), nil)
	}
	if share, err := p.Cache.Fullness(ctx); err == nil {
		s.gauge("redis_headroom_ratio", "The share of maxmemory that is free on the fullest primary; 1 with no limit.", 1-share, nil)
	}
}

func (p *Pipeline) views(ctx context.Context, s scrape) {
	res, err := p.Metrics.ListViews(ctx, new(pb.ViewsRequest))
	if err != nil {
		return
	}
	failing := 0.0
	for _, v := range res.Views {
		failing += oneIf(v.Error != "")
	}
	s.gauge("views_failing", "Refreshable views whose last refresh failed.", failing, nil)
}
