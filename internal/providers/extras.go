package providers

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"
	"golang.org/x/text/currency"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	// maxExtras and maxBytes leave part of each limit to the labels that a webhook or an agent adds.
	maxExtras  = call.MaxEntries / 2
	maxBytes   = call.MaxReportBytes * 3 / 4
	maxSummary = 64 << 10
	// maxNesting is how far into extracted data labels are looked for.
	maxNesting = 4
)

// clip cuts text to at most limit bytes, between characters. It cleans first, since that can lengthen it.
func clip(s string, limit int) string {
	if s = call.Clean(s); len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit]
}

func duration(seconds float64) *float64 {
	if seconds <= 0 || seconds > call.MaxDuration.Seconds() {
		return nil
	}
	return &seconds
}

func milliseconds(ms float64) *float64 {
	if duration(ms/1000) == nil {
		return nil
	}
	return &ms
}

// The unit of a cost, as a power of ten of the currency.
const (
	whole int32 = 0
	cents int32 = -2
)

// money reads a cost exactly. It is 0 for a placeholder, and for what cannot be the cost of a call.
func money(s scalar, unit int32) decimal.Decimal {
	if f := s.amount(); f < 1e-9 || f >= 1e9 || len(s) > 64 {
		return decimal.Zero
	}
	amount, _ := decimal.NewFromString(string(s))
	return amount.Shift(unit).Round(call.CostPlaces)
}

// total notes the whole cost of the call.
func (d *draft) total(s scalar, unit int32) {
	if amount := money(s, unit); amount.IsPositive() {
		d.Cost, d.Currency = amount.String(), cmp.Or(d.Currency, d.opts.Currency)
	}
}

// part adds to a part of the cost. A carrier reports only a part, so that an agent's costs add to it.
func (d *draft) part(name string, s scalar, unit int32) {
	amount := money(s, unit)
	if name = clip(name, call.MaxIDBytes); name == "" || !amount.IsPositive() || len(d.Costs) >= maxExtras {
		return
	}
	if before, ok := d.Costs[name]; ok {
		amount = amount.Add(money(scalar(before), whole))
	}
	put(&d.Costs, name, amount.String())
	d.Currency = cmp.Or(d.Currency, d.opts.Currency)
}

// Currency returns the ISO 4217 code that a word spells, or "" if it spells none.
func Currency(word string) string {
	unit, err := currency.ParseISO(word)
	if err != nil {
		return ""
	}
	return unit.String()
}

func put[V string | float64](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func (d *draft) label(name string, value scalar) {
	if name != "" && value != "" && len(d.Labels) < maxExtras {
		put(&d.Labels, clip(name, call.MaxIDBytes), clip(string(value), call.MaxLabelBytes))
	}
}

func (d *draft) number(name string, value scalar) {
	if f, ok := value.number(); ok && name != "" && len(d.Numbers) < maxExtras {
		put(&d.Numbers, clip(name, call.MaxIDBytes), f)
	}
}

// figure is number for one of the provider's own figures, where 0 is a placeholder.
func (d *draft) figure(name string, value scalar) {
	if value.amount() > 0 {
		d.number(name, value)
	}
}

// extract turns the members of an object of the customer's own design into labels and numbers.
// A nested member is named outer_inner.
func (d *draft) extract(object jsontext.Value) {
	if object.Kind() == '"' { // some providers send the object as text
		object, _ = jsontext.AppendUnquote(nil, object)
	}
	d.extractValue("", object, 0)
}

func (d *draft) extractValue(name string, value jsontext.Value, depth int) {
	switch value.Kind() {
	case '"', 't', 'f':
		d.label(name, scalarOf(value))
	case '0':
		// A number too long for a double is an id, and would lose digits.
		if f, ok := scalar(value).number(); ok && math.Abs(f) < 1e15 {
			d.number(name, scalar(value))
		} else {
			d.label(name, scalar(value))
		}
	case '[':
		if list := value.Clone(); list.Compact(lenient) == nil && !bytes.Equal(list, []byte("[]")) {
			d.label(name, scalar(list))
		}
	case '{':
		var members map[string]jsontext.Value
		if depth >= maxNesting || parseJSON(value, &members) != nil {
			return
		}
		// Bolna wraps each answer with its confidence and reasoning.
		if _, wrapped := members["subjective"]; wrapped && name != "" {
			answer := members["objective"]
			if scalarOf(answer) == "" {
				answer = members["subjective"]
			}
			d.extractValue(name, answer, depth+1)
			return
		}
		if name != "" {
			name = clip(name, call.MaxIDBytes) + "_"
		}
		// Sorted, so that the same ones are kept each time when there are too many.
		for _, key := range slices.Sorted(maps.Keys(members)) {
			d.extractValue(name+key, members[key], depth+1)
		}
	}
}

func scalarOf(value jsontext.Value) scalar {
	var s scalar
	if json.Unmarshal(value, &s, lenient) != nil {
		return ""
	}
	return s
}

// say adds a turn.
func (d *draft) say(role string, text scalar, at time.Time) {
	if said := strings.TrimSpace(string(text)); said != "" && len(d.Turns) < call.MaxTurns {
		d.Turns = append(d.Turns, &pb.Turn{Index: new(uint32(len(d.Turns))), Role: role, Text: call.Clean(said), At: stamp(at)})
	}
}

// replies returns the agent's turns that follow one of the user's. Providers list latencies apart
// from the words, one for each such turn.
func (d *draft) replies() []*pb.Turn {
	var replies []*pb.Turn
	for i, turn := range d.Turns {
		if i > 0 && turn.Role == "agent" && d.Turns[i-1].Role == "user" {
			replies = append(replies, turn)
		}
	}
	return replies
}

// fit brings a report within the limits, at the expense of its extras.
func fit(r *pb.Report) {
	for _, s := range []*string{
		&r.EndReason, &r.From, &r.To, &r.ProviderCallId, &r.ParentCallId, &r.Agent, &r.AgentVersion,
		&r.Campaign, &r.Region, &r.Language, &r.Disposition,
	} {
		*s = clip(*s, call.MaxIDBytes)
	}
	if r.RecordingUrl = call.Clean(r.RecordingUrl); len(r.RecordingUrl) > call.MaxURLBytes {
		r.RecordingUrl = "" // part of a link leads nowhere
	}
	r.Summary, r.Transcript = clip(r.Summary, maxSummary), clip(r.Transcript, maxBytes)
	for r.SizeVT() > maxBytes && halveLargest(r) {
	}
}

// halveLargest drops the second half of the largest extra, and reports whether there was one.
func halveLargest(r *pb.Report) bool {
	extras := []struct {
		alone *pb.Report
		halve func()
	}{
		{&pb.Report{AgentConfig: r.AgentConfig}, func() { r.AgentConfig = nil }},
		{&pb.Report{Transcript: r.Transcript}, func() { r.Transcript = clip(r.Transcript, len(r.Transcript)/2) }},
		{&pb.Report{Turns: r.Turns}, func() { r.Turns = r.Turns[:len(r.Turns)/2] }},
		{&pb.Report{Events: r.Events}, func() { r.Events = r.Events[:len(r.Events)/2] }},
		{&pb.Report{Labels: r.Labels}, func() {
			for _, key := range slices.Sorted(maps.Keys(r.Labels))[len(r.Labels)/2:] {
				delete(r.Labels, key)
			}
		}},
	}
	largest, halve := 0, func() {}
	for _, extra := range extras {
		if size := extra.alone.SizeVT(); size > largest {
			largest, halve = size, extra.halve
		}
	}
	halve()
	return largest > 0
}
