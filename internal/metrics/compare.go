package metrics

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	maxVariants       = 50
	defaultConfidence = 0.95
)

// Compare plans a comparison. ComparisonOf reads its rows.
func (a Asker) Compare(req *pb.CompareRequest) (*Plan, error) {
	switch c := cmp.Or(req.Confidence, defaultConfidence); {
	case !(c >= 0.5 && c <= 0.9999):
		return nil, invalid("the confidence is from 0.5 to 0.9999")
	case req.Rate == "" || req.By == "":
		return nil, invalid(`name a rate, such as disposition == "interested", and a dimension to compare, such as agent_version`)
	case len(req.Values) > maxVariants:
		return nil, invalid("compare %d values at most", maxVariants)
	}
	rate := named(req.Rate, known(a.Custom))
	if rate == nil || req.Rate == "answered" {
		hit, err := compile("rate", req.Rate, boolean)
		if _, isField := lookup(req.Rate); err != nil && !isField && validName.MatchString(req.Rate) {
			return nil, invalid("there is no metric %.64q%s", req.Rate, suggest(req.Rate, a.rates()))
		} else if err != nil {
			return nil, err
		}
		rate = shareOfCalls("", "", hit.sql)
		rate.uses = hit.uses
	}
	if !rate.comparable() {
		return nil, invalid("%s is not a share of calls, so it cannot be compared", rate.Name)
	}
	p, err := a.plan(
		&pb.QueryRequest{By: []string{req.By}, Where: req.Where, Filter: req.Filter, Since: req.Since, Until: req.Until, TimeZone: req.TimeZone},
		[]*Metric{{Name: "successes", finish: "$0", parts: rate.parts, uses: rate.uses}, {Name: "calls", finish: "$1", parts: rate.parts}})
	if err != nil {
		return nil, err
	}
	p.Limit, p.Where = maxVariants, p.Where+" AND toString("+p.Groups[0]+") != ''"
	var values []string
	for _, value := range req.Values {
		values = append(values, Quote(value[:min(len(value), maxValue)]))
	}
	if values != nil {
		p.Where += " AND toString(" + p.Groups[0] + ") IN (" + strings.Join(values, ", ") + ")"
	}
	return p, nil
}

func (m *Metric) comparable() bool { return m.Unit == "ratio" && !m.current }

// rates names the metrics that the asker can compare.
func (a Asker) rates() (names []string) {
	for _, m := range known(a.Custom) {
		if m.comparable() && (a.Costs || !m.NeedsCosts()) {
			names = append(names, m.Name)
		}
	}
	return names
}

// ComparisonOf judges the answer to a comparison's plan.
func ComparisonOf(req *pb.CompareRequest, answer *pb.QueryResponse) (*pb.CompareResponse, error) {
	if answer.More {
		return nil, invalid("%s has more than %d values; name those to compare", req.By, maxVariants)
	}
	res := &pb.CompareResponse{Confidence: cmp.Or(req.Confidence, defaultConfidence), Source: answer.Source, AsOf: answer.AsOf, LiveCalls: answer.LiveCalls}
	for _, row := range answer.Rows {
		if calls, hits := row.Values["calls"].GetNumberValue(), row.Values["successes"].GetNumberValue(); calls > 0 {
			res.Variants = append(res.Variants, &pb.Variant{Value: row.By[req.By], Calls: &calls, Successes: &hits, Rate: new(hits / calls)})
		}
	}
	slices.SortStableFunc(res.Variants, func(a, b *pb.Variant) int { return cmp.Compare(b.GetRate(), a.GetRate()) })
	k, alpha := float64(len(res.Variants)), 1-res.Confidence
	var behind []string
	beaten := 0
	for i, v := range res.Variants {
		low, high := trialsOf(v).interval(alpha / k)
		v.Low, v.High = &low, &high
		for j, better := range res.Variants[:i] {
			if differ(trialsOf(better), trialsOf(v), alpha/(k*(k-1)/2)) {
				if v.Behind = true; j == 0 {
					beaten++
				}
			}
		}
		if v.Behind {
			behind = append(behind, v.Value)
		}
	}
	switch {
	case k < 2:
		res.Verdict, res.Summary = pb.Verdict_TOO_EARLY, fmt.Sprintf("It is too early to tell: fewer than two values of %s have calls.", req.By)
	case beaten == len(res.Variants)-1:
		res.Verdict, res.Leader = pb.Verdict_LEADER, res.Variants[0].Value
		res.Summary = fmt.Sprintf("%s has the highest rate, with %.4g%% confidence.", res.Leader, 100*res.Confidence)
	case behind != nil:
		res.Verdict, res.Summary = pb.Verdict_SOME_BEHIND, fmt.Sprintf("Behind: %s. No one value leads all the rest yet.", strings.Join(behind, ", "))
	default:
		res.Verdict, res.Summary = pb.Verdict_TOO_EARLY, "It is too early to tell: the differences so far could be chance."
	}
	return res, nil
}

// trials is a run of successes and failures. The tests below rest on one fact: its likelihood averaged
// over a prior, divided by its likelihood under the true rate, is a martingale that starts at 1. By Ville's
// inequality, the chance that this ratio ever reaches 1/alpha is at most alpha.
type trials struct{ hits, misses float64 }

func trialsOf(v *pb.Variant) trials { return trials{v.GetSuccesses(), v.GetCalls() - v.GetSuccesses()} }

func (t trials) rate() float64 { return t.hits / (t.hits + t.misses) }

// logMixture is the log of the likelihood averaged over Jeffreys' prior.
func (t trials) logMixture() float64 {
	a, _ := math.Lgamma(t.hits + 0.5)
	b, _ := math.Lgamma(t.misses + 0.5)
	both, _ := math.Lgamma(t.hits + t.misses + 1)
	return a + b - both - math.Log(math.Pi)
}

func (t trials) logLikelihood(rate float64) (sum float64) {
	if t.hits > 0 {
		sum += t.hits * math.Log(rate)
	}
	if t.misses > 0 {
		sum += t.misses * math.Log1p(-rate)
	}
	return sum
}

// interval returns the rates that the trials have not ruled out.
func (t trials) interval(alpha float64) (low, high float64) {
	floor := t.logMixture() + math.Log(alpha)
	edge := func(outside float64) float64 {
		inside := t.rate()
		for range 50 {
			if middle := (inside + outside) / 2; t.logLikelihood(middle) > floor {
				inside = middle
			} else {
				outside = middle
			}
		}
		return outside
	}
	return edge(0), edge(1)
}

// differ reports whether even the likeliest common rate is ruled out.
func differ(a, b trials, alpha float64) bool {
	pooled := trials{a.hits + b.hits, a.misses + b.misses}
	return a.logMixture()+b.logMixture()-pooled.logLikelihood(pooled.rate()) >= -math.Log(alpha)
}
