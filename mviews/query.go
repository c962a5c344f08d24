package mviews

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// fewCalls is how many facts are so quick to read that a built-in report is not worth its age.
	fewCalls = 200_000
	// maxCells bounds the memory of an answer with many columns.
	maxCells = 1_000_000
)

// Query answers a plan. asOf is the time up to which writes had been shipped before the call; the answer
// carries an earlier one if it comes from a view. A view that cannot answer in full gives way to facts.
func (s *Store) Query(ctx context.Context, plan *metrics.Plan, asOf, now time.Time) (res *pb.QueryResponse, err error) {
	err = s.limited(ctx, plan.Tenant, func(ctx context.Context) error {
		p := *plan
		if p.Source == pb.Source_VIEW {
			if res, err = s.queryView(ctx, &p, now); res != nil || err != nil && code(err) != unknownTable {
				return err
			}
			if p.Forced {
				return nil
			}
			p.Source = pb.Source_FACTS
		}
		res, err = s.run(ctx, &p, asOf)
		return err
	})
	if err == nil && res == nil {
		return nil, problem.New(problem.Conflict, "the view of %s is not built yet, or its window does not cover this query", plan.View.Name)
	}
	if err == nil && res.More && len(res.Rows) != plan.Limit {
		return nil, problem.New(problem.Invalid, "the answer has more than %d rows; ask for a shorter time, a coarser grain or fewer dimensions, or set a limit", len(res.Rows))
	}
	return res, err
}

// queryView returns nil if facts should answer instead.
func (s *Store) queryView(ctx context.Context, p *metrics.Plan, now time.Time) (*pb.QueryResponse, error) {
	type callCount struct{ Table, Where, Covers string }
	covers := p.View.Covers(now)
	var calls, uncovered int64
	err := s.reader.QueryRow(ctx, render("count calls", callCount{
		s.layout.Table("counters"), ofTenant(p.Tenant) + " AND " + buckets(p.Since.Truncate(metrics.Day), p.Until), seconds(covers),
	})).Scan(&calls, &uncovered)
	if err != nil || uncovered > 0 || p.View.Report && !p.Forced && calls < fewCalls {
		return nil, err
	}
	// Read first, the age can only overstate that of the rows. A view without rows has none to tell.
	var asOf []time.Time
	err = s.reader.QueryRow(ctx, "SELECT groupArray(as_of) FROM (SELECT as_of FROM "+s.layout.Table(s.viewTable(p.View))+" LIMIT 1)").Scan(&asOf)
	if err != nil || len(asOf) == 0 {
		return nil, err
	}
	return s.run(ctx, p, asOf[0])
}

func (s *Store) run(ctx context.Context, p *metrics.Plan, asOf time.Time) (*pb.QueryResponse, error) {
	limit := min(cmp.Or(p.Limit, metrics.MaxRows), maxCells/(len(p.By)+len(p.Metrics)))
	rows, err := s.reader.Query(ctx, s.statement(p, limit+1))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var period uint32
	var into []any
	if p.Period != "" {
		into = append(into, &period)
	}
	groups, amounts, numbers := make([]string, len(p.By)), make([]string, len(p.Metrics)), make([]float64, len(p.Metrics))
	for i := range groups {
		into = append(into, &groups[i])
	}
	for i, m := range p.Metrics {
		if m.Money() {
			into = append(into, &amounts[i])
		} else {
			into = append(into, &numbers[i])
		}
	}
	res := &pb.QueryResponse{Source: p.Source, AsOf: timestamppb.New(asOf)}
	for rows.Next() {
		if res.More = len(res.Rows) == limit; res.More {
			continue
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		row := &pb.Row{By: make(map[string]string, len(groups)), Values: make(map[string]*structpb.Value, len(numbers))}
		if p.Period != "" {
			row.Time = &timestamppb.Timestamp{Seconds: int64(period)}
		}
		for i, name := range p.By {
			row.By[name] = groups[i]
		}
		for i, m := range p.Metrics {
			switch {
			case m.Money() && amounts[i] != "":
				row.Values[m.Name] = structpb.NewStringValue(amounts[i])
			case m.Money() || math.IsNaN(numbers[i]) || math.IsInf(numbers[i], 0):
				row.Values[m.Name] = structpb.NewNullValue()
			default:
				row.Values[m.Name] = structpb.NewNumberValue(numbers[i])
			}
		}
		res.Rows = append(res.Rows, row)
	}
	return res, rows.Err()
}

func (s *Store) statement(p *metrics.Plan, limit int) string {
	q := struct {
		Output, Aliases, Keys, Having, Order, Settings []string
		From, Where                                    string
		Facts                                          bool
		Limit                                          int
	}{Order: p.Order, Limit: limit}
	add := func(sql, name, output string) {
		q.Aliases, q.Output = append(q.Aliases, sql+" AS "+name), append(q.Output, fmt.Sprintf(output, name))
	}
	if p.Period != "" {
		add(p.Period, "period", "toUInt32(%s)")
		q.Keys = append(q.Keys, "period")
	}
	for i, sql := range p.Groups {
		add(sql, fmt.Sprint("group_", i), "toString(%s)")
		q.Keys = append(q.Keys, fmt.Sprint("group_", i))
	}
	if q.Keys != nil {
		// A group whose calls were all revised away is no group.
		q.Having = append(q.Having, "sum(n_calls) > 0")
	}
	values, mixed := p.Values()
	for i, sql := range values {
		if p.Metrics[i].Money() {
			add(sql, fmt.Sprint("value_", i), "ifNull(toString(%s), '')")
		} else {
			add(sql, fmt.Sprint("value_", i), "ifNull(toFloat64(%s), nan)")
		}
	}
	for _, test := range mixed {
		q.Having = append(q.Having, "NOT throwIf("+test+")")
	}
	switch p.Source {
	case pb.Source_COUNTERS:
		q.From = s.layout.Table("counters")
		q.Where = fmt.Sprint("detailed = ", p.Detailed, " AND ", ofTenant(p.Tenant), " AND ", rollups(p.Since, p.Until, p.Daily, dayBuckets), " AND ", p.Where)
		// A row of counters is wide, so a block of the usual length would be most of the query's memory.
		q.Settings = []string{"max_block_size = 8192"}
		if p.Daily || !p.Detailed && p.Tenant != "" {
			// These rollups are so short that more threads would only add their buffers.
			q.Settings = append(q.Settings, "max_threads = 1")
		}
	case pb.Source_VIEW:
		q.From = s.layout.Table(s.viewTable(p.View))
		q.Where = ofTenant(p.Tenant) + " AND " + rollups(p.Since, p.Until, p.Daily && p.View.Daily, buckets) + " AND " + p.Where
	default:
		q.From, q.Facts = s.layout.Table("facts"), true
		q.Where = ofTenant(p.Tenant) + " AND started_at >= " + metrics.Time(p.Since) + " AND started_at < " + metrics.Time(p.Until) + " AND " + p.Where
		// Signed sums need no FINAL: a replaced revision and its retraction cancel.
		if p.Current() {
			q.From, q.Where = q.From+" FINAL", q.Where+" AND sign > 0"
		}
	}
	return render("query", q)
}

func ofTenant(tenant string) string {
	if tenant == "" {
		return "true"
	}
	return "tenant = " + metrics.Quote(tenant)
}

// rollups covers a time exactly once: with daily rows for its whole UTC days if they may be used, and 15-minute rows for the rest.
func rollups(since, until time.Time, daily bool, between func(since, until time.Time) string) string {
	first, last := since.Add(metrics.Day-1).Truncate(metrics.Day), until.Truncate(metrics.Day)
	if !daily || !first.Before(last) {
		return "daily = false AND " + between(since, until)
	}
	sql := "(daily = true AND " + between(first, last)
	for _, edge := range [][2]time.Time{{since, first}, {last, until}} {
		if edge[0].Before(edge[1]) {
			sql += " OR daily = false AND " + between(edge[0], edge[1])
		}
	}
	return sql + ")"
}

func seconds(t time.Time) string { return fmt.Sprintf("toDateTime(%d, 'UTC')", t.Unix()) }

func buckets(since, until time.Time) string {
	return "bucket >= " + seconds(since) + " AND bucket < " + seconds(until)
}

// dayBuckets adds the day, by which counters are sorted.
func dayBuckets(since, until time.Time) string {
	return fmt.Sprintf("day BETWEEN '%s' AND '%s' AND %s",
		since.UTC().Format(time.DateOnly), until.Add(-1).UTC().Format(time.DateOnly), buckets(since, until))
}
