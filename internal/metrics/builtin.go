package metrics

import (
	"fmt"
	"strings"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Metric is a definition, from which come its SQL, its docs and its tooltip.
type Metric struct {
	Name, Unit, Definition string
	// finish is the value in SQL, where $0, $1... stand for the parts. Sums of the counters' columns need no
	// parts, and read the same from facts, which have those columns too.
	finish string
	parts  []part
	// mixed, written like finish, is true if the metric would add amounts in different currencies.
	mixed  string
	uses   uses
	custom bool
	// facts says that counters cannot give it, and current that it is no signed sum, so that
	// replaced revisions must be left out rather than taken back.
	facts, current bool
	view           *View
}

// A part is one aggregate function, which a view keeps as a state.
type part struct{ function, level, args string }

// Money reports whether the metric's values are decimal strings.
func (m *Metric) Money() bool { return m.Unit == "money" }

// NeedsCosts reports whether the metric reveals anything of costs.
func (m *Metric) NeedsCosts() bool { return m.Money() || m.uses.secret() }

// View is the refreshable view that holds the metric, or nil.
func (m *Metric) View() *View { return m.view }

// expand fills in finish or mixed: from rows of calls or, given a view, from its states.
func (m *Metric) expand(formula string, v *View) string {
	var pairs []string
	for i, p := range m.parts {
		sql := p.function + p.level + "(" + p.args + ")"
		if v != nil {
			sql = p.function + "Merge" + p.level + "(" + v.column(p) + ")"
		}
		pairs = append(pairs, fmt.Sprint("$", i), sql)
	}
	return strings.NewReplacer(pairs...).Replace(formula)
}

func (m *Metric) info() *pb.MetricInfo {
	info := &pb.MetricInfo{Name: m.Name, Definition: m.Definition, Unit: m.Unit, Custom: m.custom, Source: pb.Source_FACTS}
	if !m.facts && !m.uses.in(inFacts) {
		info.Source = pb.Source_COUNTERS
	} else if m.view != nil {
		info.Source = pb.Source_VIEW
	}
	return info
}

const (
	allCalls      = "sum(n_calls)"
	answeredCalls = "sumIf(n_calls, answered)"
)

func callsWhere(condition string) string { return "sumIf(n_calls, " + condition + ")" }

func over(numerator, denominator string) string {
	return numerator + " / nullIf(" + denominator + ", 0)"
}

func sum(name, unit, definition, sql string) *Metric {
	return &Metric{Name: name, Unit: unit, Definition: definition, finish: sql}
}

// share is a ratio of calls, which Compare can take apart.
func share(name, definition, hits, trials string) *Metric {
	return &Metric{Name: name, Unit: "ratio", Definition: definition, finish: over("$0", "$1"), parts: []part{{"sum", "", hits}, {"sum", "", trials}}}
}

func shareOfCalls(name, definition, condition string) *Metric {
	return share(name, definition, "n_calls * ("+condition+")", "n_calls")
}

// meanSeconds adds floats, which are exact to centuries and cannot overflow beyond.
func meanSeconds(of, definition string) *Metric {
	return sum("avg_"+of+"_seconds", "seconds", definition, over("sum(toFloat64(sum_"+of+"_us)) / 1e6", "sum(n_"+of+")"))
}

// percentile reads a histogram. Weights are unsigned, and a negative count wraps around to cancel its positive one.
func percentile(p int, name, unit, of, bins, count string) *Metric {
	bin := fmt.Sprintf("quantileExactWeightedArray(0.%d)(%[2]s.1, CAST(%[2]s.2, 'Array(UInt64)'))", p, bins)
	return sum(fmt.Sprintf("p%d_%s", p, name), unit, fmt.Sprintf("The %dth percentile of %s, within 1%%", p, of),
		"if(sum("+count+") > 0, reinterpretAsFloat32(bitShiftLeft(toUInt32("+bin+"), 17)), NULL)")
}

func money(name, definition, sql string) *Metric {
	m := sum(name, "money", definition, sql)
	m.mixed = "length(sumMapIf([toString(currency)], [n_cost], n_cost != 0).1) > 1"
	return m
}

// costPer divides in decimals, with places to spare for rounding to nine.
func costPer(factor, denominator string) string {
	return "if(" + denominator + " > 0, round(toDecimal256(sum(sum_cost), 18) * " + factor + " / greatest(" + denominator + ", 1), 9), NULL)"
}

// distinct counts exactly into the thousands, and beyond that with a standard error of 0.2%.
func distinct(args string) part { return part{"uniqCombined64If", "(18)", args} }

func report(name, unit, definition, finish string, parts ...part) *Metric {
	return &Metric{Name: name, Unit: unit, Definition: definition, finish: finish, parts: parts, facts: true, current: true}
}

var (
	contacts = report("contacts", "count", "Distinct phone numbers of the other party, within 1%", "$0", distinct("contact, contact != 0"))
	reach    = report("contact_reach", "ratio", "Contacts that answered at least once / contacts",
		over("least($1, $0)", "$0"), distinct("contact, contact != 0"), distinct("contact, contact != 0 AND answered"))
	// A call known only by its end and its talk time was answered that long before.
	peak = report("peak_concurrency", "count", "The most calls, of those counted, that were between answer and hang-up at one instant", "$0",
		part{"maxIntersectionsIf", "", answeredAt + ", " + endedAt + ", answered AND " + answeredAt + " < " + endedAt})
)

const (
	endedAt    = "ifNull(toUnixTimestamp64Micro(ended_at), 0)"
	answeredAt = "ifNull(toUnixTimestamp64Micro(answered_at), " + endedAt + " - toInt64(round(ifNull(talk_seconds, 0) * 1e6)))"
)

// Reports are the built-in views, of the metrics that are no sums.
var Reports = []*View{
	newView(View{Name: "contacts", Every: 15 * time.Minute, Window: defaultWindow, By: []string{"campaign"}, Daily: true, Report: true}, contacts, reach),
	newView(View{Name: "concurrency", Every: 15 * time.Minute, Window: defaultWindow, By: []string{"campaign"}, Report: true}, peak),
}

var builtin = []*Metric{
	sum("calls", "count", "Ended calls", allCalls),
	sum("answered", "count", "Ended calls that were answered", answeredCalls),
	shareOfCalls("connect_rate", "Answered / calls", "answered"),
	shareOfCalls("human_connect_rate", "Answered by a human / calls", "answered AND answered_by = 'HUMAN'"),
	share("voicemail_rate", "Answered by a machine / answered", "n_calls * (answered AND answered_by = 'MACHINE')", "n_calls * answered"),
	shareOfCalls("no_answer_rate", "Calls that ended NO_ANSWER / calls", "status = 'NO_ANSWER'"),
	shareOfCalls("busy_rate", "Calls that ended BUSY / calls", "status = 'BUSY'"),
	shareOfCalls("failure_rate", "Calls that ended FAILED / calls", "status = 'FAILED'"),
	shareOfCalls("lost_rate", "Calls that went silent / calls", "status = 'LOST'"),
	shareOfCalls("network_effectiveness", "(Answered + busy + no answer) / calls", "answered OR status IN ('BUSY', 'NO_ANSWER')"),
	sum("talk_minutes", "minutes", "Total talk time", "sum(sum_talk_us) / 6e7"),
	sum("billed_minutes", "minutes", "Total billed time", "sum(sum_billed_us) / 6e7"),
	meanSeconds("talk", "Mean talk time, over calls that have one"),
	percentile(50, "talk_seconds", "seconds", "talk time", "talk_bins", "n_talk"),
	percentile(95, "talk_seconds", "seconds", "talk time", "talk_bins", "n_talk"),
	share("short_call_rate", "Calls with under 10 s of talk / calls with a talk time", "n_short", "n_talk"),
	meanSeconds("queue", "Mean time from queued to dialing"),
	meanSeconds("post_dial", "Mean time from dialing to ringing"),
	meanSeconds("ring", "Mean time from ringing to the answer"),
	meanSeconds("transcribe", "Mean time from the hang-up to the outcome"),
	sum("avg_turns", "number", "Mean number of turns, over calls that have any", over("sum(sum_turns)", "sum(n_with_turns)")),
	percentile(50, "turn_latency_ms", "ms", "latency over all turns", "latency_bins", "n_latencies"),
	percentile(95, "turn_latency_ms", "ms", "latency over all turns", "latency_bins", "n_latencies"),
	percentile(99, "turn_latency_ms", "ms", "latency over all turns", "latency_bins", "n_latencies"),
	money("cost", "Total cost", "sum(sum_cost)"),
	money("cost_per_answered", "Cost / answered", costPer("1", answeredCalls)),
	money("cost_per_minute", "Cost / talk minutes", costPer("60000000", "sum(sum_talk_us)")),
	contacts, reach, peak,
}

// Catalog describes what a key can ask for.
func Catalog(custom []*Metric, costs bool) *pb.Catalog {
	c := new(pb.Catalog)
	for _, m := range known(custom) {
		if costs || !m.NeedsCosts() {
			c.Metrics = append(c.Metrics, m.info())
		}
	}
	for _, f := range fields {
		if f.secret() && !costs {
			continue
		}
		if f.dimension {
			c.Dimensions = append(c.Dimensions, f.info())
		}
		if f.home != inCalendar {
			c.Fields = append(c.Fields, f.info())
		}
	}
	return c
}
