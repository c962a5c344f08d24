package mviews

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// This file computes every metric in plain Go, straight from its definition. NaN stands for null.

var null = math.NaN()

func periodOf(t time.Time, grain string, zone *time.Location) int64 {
	t = t.In(zone)
	year, month, day := t.Date()
	switch grain {
	case "":
		return 0
	case "hour":
		return t.Unix() - int64(60*t.Minute()+t.Second())
	case "week":
		day -= (int(t.Weekday()) + 6) % 7
	case "month":
		day = 1
	}
	return time.Date(year, month, day, 0, 0, 0, 0, zone).Unix()
}

func dimensionOf(f call.Fact, name string, zone *time.Location) string {
	c, local := f.Call, f.Call.StartedAt.AsTime().In(zone)
	switch name {
	case "line":
		return f.Line
	case "hour_of_day":
		return fmt.Sprint(local.Hour())
	case "day_of_week":
		return fmt.Sprint((int(local.Weekday())+6)%7 + 1)
	case "status":
		return c.Status.String()
	case "answered_by":
		return strings.TrimPrefix(c.AnsweredBy.String(), "ANSWERED_BY_UNSPECIFIED")
	case "direction":
		return c.Direction.String()
	case "labels.plan":
		return c.Labels["plan"]
	}
	m := c.ProtoReflect()
	return m.Get(m.Descriptor().Fields().ByTextName(name)).String()
}

func total(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum
}

func quotient(a, b float64) float64 {
	if b == 0 {
		return null
	}
	return a / b
}

func mean(values []float64) float64 { return quotient(total(values), float64(len(values))) }

func rank(values []float64, q float64) float64 {
	if len(values) == 0 {
		return null
	}
	slices.Sort(values)
	return values[max(0, int(math.Ceil(q*float64(len(values))))-1)]
}

func reference(facts []call.Fact) map[string]float64 {
	n, series := map[string]float64{}, map[string][]float64{}
	contacts, reached, plans := map[uint64]bool{}, map[uint64]bool{}, map[string]bool{}
	var cost decimal.Decimal
	count := func(name string, condition bool) {
		if condition {
			n[name]++
		}
	}
	add := func(name string, values ...float64) { series[name] = append(series[name], values...) }
	peak := 0.0
	for _, f := range facts {
		c := f.Call
		n["calls"]++
		n[c.Status.String()]++
		n[c.AnsweredBy.String()]++
		count("answered", c.GetAnswered())
		count("short", c.TalkSeconds != nil && *c.TalkSeconds < 10)
		count("real", c.GetTalkSeconds() >= 10)
		count("interested", c.GetTalkSeconds() >= 10 && c.Disposition == "interested")
		count("callbacks", c.Disposition == "callback")
		plans[c.Labels["plan"]] = true
		if c.TalkSeconds != nil {
			add("talk", *c.TalkSeconds)
		}
		add("billed", c.GetBilledSeconds())
		for _, ms := range f.Latencies {
			add("latency", float64(ms))
		}
		if f.Turns > 0 {
			add("turns", float64(f.Turns))
		}
		if amount, ok := c.Numbers["amount"]; ok && c.Labels["plan"] != "free" {
			add("amount", amount)
		}
		for i, to := range c.Timeline[1:] {
			from := c.Timeline[i]
			if to.Status == from.Status+1 {
				add(from.Status.String(), to.At.AsTime().Sub(from.At.AsTime()).Seconds())
			}
		}
		if c.Cost != "" {
			cost = cost.Add(decimal.RequireFromString(c.Cost))
		}
		if f.Contact != 0 {
			if contacts[f.Contact] = true; c.GetAnswered() {
				reached[f.Contact] = true
			}
		}
		if c.GetAnswered() {
			peak = max(peak, concurrentWith(c, facts))
		}
	}
	calls, spent := n["calls"], cost.InexactFloat64()
	return map[string]float64{
		"calls": calls, "answered": n["answered"], "connect_rate": quotient(n["answered"], calls),
		"human_connect_rate": quotient(n["HUMAN"], calls), "voicemail_rate": quotient(n["MACHINE"], n["answered"]),
		"no_answer_rate": quotient(n["NO_ANSWER"], calls), "busy_rate": quotient(n["BUSY"], calls),
		"failure_rate": quotient(n["FAILED"], calls), "lost_rate": quotient(n["LOST"], calls),
		"network_effectiveness": quotient(n["answered"]+n["BUSY"]+n["NO_ANSWER"], calls),
		"talk_minutes":          total(series["talk"]) / 60, "billed_minutes": total(series["billed"]) / 60,
		"avg_talk_seconds": mean(series["talk"]), "p50_talk_seconds": rank(series["talk"], 0.5), "p95_talk_seconds": rank(series["talk"], 0.95),
		"short_call_rate":   quotient(n["short"], float64(len(series["talk"]))),
		"avg_queue_seconds": mean(series["QUEUED"]), "avg_post_dial_seconds": mean(series["DIALING"]),
		"avg_ring_seconds": mean(series["RINGING"]), "avg_transcribe_seconds": mean(series["TRANSCRIBING"]), "avg_turns": mean(series["turns"]),
		"p50_turn_latency_ms": rank(series["latency"], 0.5), "p95_turn_latency_ms": rank(series["latency"], 0.95),
		"p99_turn_latency_ms": rank(series["latency"], 0.99),
		"cost":                spent, "cost_per_answered": quotient(spent, n["answered"]), "cost_per_minute": quotient(spent, total(series["talk"])/60),
		"contacts": float64(len(contacts)), "contact_reach": quotient(float64(len(reached)), float64(len(contacts))), "peak_concurrency": peak,

		"interested_rate": quotient(n["interested"], n["real"]), "callbacks": n["callbacks"], "plans": float64(len(plans)), "spent": spent,
		"sum_amount": total(series["amount"]), "avg_amount": mean(series["amount"]), "min_amount": rank(series["amount"], 0),
		"max_amount": rank(series["amount"], 1), "p90_amount": rank(series["amount"], 0.9),
	}
}

// concurrentWith counts the calls that were up when c was answered.
func concurrentWith(c *pb.Call, facts []call.Fact) (n float64) {
	at := c.AnsweredAt.AsTime()
	for _, f := range facts {
		if f.Call.GetAnswered() && !f.Call.AnsweredAt.AsTime().After(at) && f.Call.EndedAt.AsTime().After(at) {
			n++
		}
	}
	return n
}
