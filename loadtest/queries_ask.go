package loadtest

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	largestTenant, smallTenant = "tenant-1", "tenant-50"
	// The dashboard asks in its reader's zone. One that is not UTC is the harder case for counters.
	readerZone = "Asia/Kolkata"
)

// A question is one query of a page. One without metrics is the funnel.
type question struct {
	name string
	*pb.QueryRequest
}

// dashboardQuestions lists what the overview asks for five selections, and what the platform's page asks.
func dashboardQuestions() (list []question) {
	for _, page := range []struct {
		name, tenant, since, grain string
		filter                     map[string]string
	}{
		{"largest tenant, 24h", largestTenant, "24h", "hour", nil},
		{"largest tenant, 14d", largestTenant, "14d", "day", nil},
		{"largest tenant, 30d", largestTenant, "30d", "day", nil},
		{"one campaign, 14d", largestTenant, "14d", "day", map[string]string{"campaign": "renewals-weekly"}},
		{"small tenant, 14d", smallTenant, "14d", "day", nil},
	} {
		add := func(name, names, by, grain string, filter map[string]string) {
			list = append(list, question{page.name + ": " + name, &pb.QueryRequest{
				Tenant: page.tenant, Since: page.since, TimeZone: readerZone, Metrics: strings.Fields(names), By: strings.Fields(by), Grain: grain, Filter: filter,
			}})
		}
		add("tiles", "calls answered connect_rate failure_rate talk_minutes avg_talk_seconds p95_turn_latency_ms", "", "", page.filter)
		add("cost", "cost", "currency", "", page.filter)
		add("volume", "calls answered connect_rate", "", page.grain, page.filter)
		add("by region", "connect_rate calls", "region", "", page.filter)
		add("funnel", "", "", "", page.filter)
		add("menus", "calls", "agent campaign region language", "", nil)
	}
	platform := func(name, names, by string) question {
		return question{"all tenants, 14d: " + name, &pb.QueryRequest{Since: "14d", TimeZone: readerZone, Metrics: strings.Fields(names), By: strings.Fields(by)}}
	}
	return append(list, platform("usage", "calls answered connect_rate talk_minutes billed_minutes", "tenant"), platform("cost", "cost", "tenant currency"))
}

// customMetric reads a label, so that counters cannot give it.
var customMetric = &pb.Metric{
	Name: "interested_rate", Aggregate: "ratio", Value: `disposition == "interested"`,
	Where:       `answered && talk_seconds >= 10 && labels.plan in ["plus", "pro"]`,
	Materialize: &pb.Materialize{Every: "7d", By: []string{"agent_version", "language"}},
}

func customQuestion(tenant string, source pb.Source) question {
	return question{fmt.Sprintf("%s, 30d: %s from %s", tenant, customMetric.Name, source), &pb.QueryRequest{
		Tenant: tenant, Since: "30d", TimeZone: readerZone, Metrics: []string{customMetric.Name}, By: []string{"agent_version"}, Source: source,
	}}
}

// finalMetrics is each metric as one would write it over a table with a row a call. It shares nothing with
// the planner, whose answers it checks.
var finalMetrics = map[string]string{
	"calls": "count()", "answered": "countIf(answered)", "connect_rate": "avg(answered)", "failure_rate": "avg(status = 'FAILED')",
	"talk_minutes": "ifNull(sum(talk_seconds), 0) / 60", "billed_minutes": "ifNull(sum(billed_seconds), 0) / 60", "cost": "ifNull(sum(cost), 0)",
	"avg_talk_seconds": "avg(talk_seconds)", "avg_queue_seconds": "avg(queue_seconds)", "avg_post_dial_seconds": "avg(post_dial_seconds)",
	"avg_ring_seconds": "avg(ring_seconds)", "avg_transcribe_seconds": "avg(transcribe_seconds)",
	// ClickHouse's fastest quantile. Just short of 0.95, it picks the same rank as callfold among few values.
	"p95_turn_latency_ms": "quantileTimingArray(0.949999999)(latencies_ms)",
	"interested_rate":     "avgIf(disposition = 'interested', answered AND talk_seconds >= 10 AND labels['plan'] IN ('plus', 'pro'))",

	"QUEUED": "count()", "DIALING": "countIf(has(timeline_status, 'DIALING'))", "RINGING": "countIf(has(timeline_status, 'RINGING'))",
	"IN_PROGRESS": "countIf(answered)", "TRANSCRIBING": "countIf(answered AND status != 'LOST')", "COMPLETED": "countIf(answered AND status = 'COMPLETED')",
}

// An answerSet holds each group's values, in the order of the plan's metrics. NaN stands for null.
type answerSet map[string][]float64

// An asker puts questions to both paths.
type asker struct {
	store  *mviews.Store
	conn   clickhouse.Conn
	custom *metrics.Metric
	now    time.Time
}

func (a *asker) plan(q question) (*metrics.Plan, error) {
	planner := metrics.Asker{Tenant: q.Tenant, Costs: true, Custom: []*metrics.Metric{a.custom}, Now: a.now}
	if len(q.Metrics) == 0 {
		return planner.Funnel(&pb.FunnelRequest{Since: q.Since, TimeZone: q.TimeZone, Filter: q.Filter})
	}
	return planner.Query(q.QueryRequest)
}

func (a *asker) askCallfold(ctx context.Context, plan *metrics.Plan) (answerSet, error) {
	res, err := a.store.Query(ctx, plan, a.now, a.now)
	answers := answerSet{}
	for _, row := range res.GetRows() {
		var keys []string
		if row.Time != nil {
			keys = append(keys, strconv.FormatInt(row.Time.Seconds, 10))
		}
		for _, name := range plan.By {
			keys = append(keys, row.By[name])
		}
		values := make([]float64, len(plan.Metrics))
		for i, m := range plan.Metrics {
			switch v := row.Values[m.Name].GetKind().(type) {
			case *structpb.Value_NumberValue:
				values[i] = v.NumberValue
			case *structpb.Value_StringValue:
				if values[i], err = strconv.ParseFloat(v.StringValue, 64); err != nil {
					return nil, err
				}
			default:
				values[i] = math.NaN()
			}
		}
		answers[strings.Join(keys, "/")] = values
	}
	return answers, err
}

// askFinal takes from the plan only the names of its metrics and where its time begins.
func (a *asker) askFinal(ctx context.Context, q question, plan *metrics.Plan) (answerSet, error) {
	type finalQuery struct{ Keys, Values, Where []string }
	f := finalQuery{Keys: q.By, Where: []string{"started_at >= " + metrics.Time(plan.Since)}}
	if q.Grain != "" {
		f.Keys = append([]string{fmt.Sprintf("toUInt32(dateTrunc('%s', toDateTime(started_at), '%s'))", q.Grain, q.TimeZone)}, q.By...)
	}
	if q.Tenant != "" {
		f.Where = append(f.Where, "tenant = "+metrics.Quote(q.Tenant))
	}
	for name, value := range q.Filter {
		f.Where = append(f.Where, name+" = "+metrics.Quote(value))
	}
	for _, m := range plan.Metrics {
		if status, ok := strings.CutPrefix(m.Name, "ended "); ok {
			f.Values = append(f.Values, "countIf(status = '"+status+"')")
		} else {
			f.Values = append(f.Values, finalMetrics[m.Name])
		}
	}
	rows, err := a.conn.Query(ctx, renderQuery("ask final", f))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	answers := answerSet{}
	for rows.Next() {
		var keys []string
		var values []float64
		if err := rows.Scan(&keys, &values); err != nil {
			return nil, err
		}
		answers[strings.Join(keys, "/")] = values
	}
	return answers, rows.Err()
}

// disagreement describes the first difference between two answers, or returns "".
func disagreement(plan *metrics.Plan, ours, theirs answerSet) string {
	if !slices.Equal(slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(theirs))) {
		return fmt.Sprintf("the groups differ: callfold has %d and final %d", len(ours), len(theirs))
	}
	for group, values := range ours {
		for i, a := range values {
			b, name, tolerance := theirs[group][i], plan.Metrics[i].Name, 1e-9
			if strings.HasPrefix(name, "p95_") {
				tolerance = 0.025 // callfold's 1%, and the baseline's 16 ms
			}
			if math.IsNaN(a) != math.IsNaN(b) || math.Abs(a-b) > tolerance*math.Abs(b) {
				return fmt.Sprintf("%s of %q is %v in callfold and %v in final", name, group, a, b)
			}
		}
	}
	return ""
}
