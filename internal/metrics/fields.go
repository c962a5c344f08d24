// Package metrics defines what can be asked about calls: built-in and custom metrics, the CEL in
// which filters are written, the planner that picks a source, and the statistics of comparisons.
// It is pure. It yields SQL expressions, which mviews puts into statements and runs.
package metrics

import (
	"fmt"
	"slices"
	"strings"

	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A kind is the type of a value. Only a number or a time can be missing.
type kind string

const (
	text    kind = "text"
	number  kind = "number"
	boolean kind = "bool"
	instant kind = "time"
)

// A home is the coarsest table that has a field.
type home int

const (
	inTotals   home = iota // every rollup of the counters
	inDetail               // the detailed rollups
	inFacts                // facts alone
	inCalendar             // no table: it follows from the time
)

type field struct {
	name       string
	kind       kind
	home       home
	dimension  bool
	definition string
	// sql defaults to the name. For the calendar it is a function of a time and a zone.
	sql string
	// values, if set, are all that the field can hold beside "".
	values []string
}

const labelPrefix = "labels."

var fields = []field{
	{name: "tenant", kind: text, dimension: true, definition: "Whose call it is"},
	{name: "status", kind: text, dimension: true, definition: "How the call ended", values: []string{"TRANSCRIBING", "COMPLETED", "NO_ANSWER", "BUSY", "CANCELED", "FAILED", "LOST"}},
	{name: "direction", kind: text, dimension: true, definition: "Who called whom", values: []string{"INBOUND", "OUTBOUND"}},
	{name: "agent", kind: text, home: inDetail, dimension: true, definition: "The agent that spoke"},
	{name: "agent_version", kind: text, home: inFacts, dimension: true, definition: "The version of the agent or its prompt"},
	{name: "campaign", kind: text, home: inDetail, dimension: true, definition: "The campaign or batch"},
	{name: "region", kind: text, home: inDetail, dimension: true, definition: "Where the other party is"},
	{name: "language", kind: text, home: inDetail, dimension: true, definition: "The language spoken"},
	{name: "provider", kind: text, home: inFacts, dimension: true, definition: "The carrier or voice platform"},
	{name: "line", kind: text, home: inFacts, dimension: true, definition: "The tenant's own number"},
	{name: "answered_by", kind: text, dimension: true, definition: "Who picked up", values: []string{"HUMAN", "MACHINE"}},
	{name: "disposition", kind: text, home: inFacts, dimension: true, definition: "What came of the call"},
	{name: "end_reason", kind: text, home: inFacts, dimension: true, definition: "The provider's own word for why the call ended"},
	{name: "currency", kind: text, dimension: true, definition: "The currency of the cost"},
	{name: "attempt", kind: number, home: inFacts, dimension: true, definition: "Which dial under the call's id, from 1"},
	{name: "labels.KEY", kind: text, home: inFacts, dimension: true, definition: "One of your labels; empty if the call lacks it"},
	{name: "hour_of_day", kind: number, home: inCalendar, dimension: true, definition: "0 to 23, in the query's zone", sql: "toHour(bucket, %s)"},
	{name: "day_of_week", kind: number, home: inCalendar, dimension: true, definition: "1 for Monday to 7 for Sunday, in the query's zone", sql: "toDayOfWeek(bucket, 0, %s)"},
	{name: "answered", kind: boolean, definition: "Whether anyone or anything picked up"},
	{name: "call_id", kind: text, home: inFacts, definition: "The caller's id for the call"},
	{name: "parent_call_id", kind: text, home: inFacts, definition: "For a transfer leg, the call that it came from"},
	{name: "started_at", kind: instant, home: inFacts, definition: "When dialing began"},
	{name: "talk_seconds", kind: number, home: inFacts, definition: "Talk time"},
	{name: "billed_seconds", kind: number, home: inFacts, definition: "Billed time"},
	{name: "queue_seconds", kind: number, home: inFacts, definition: "Time from queued to dialing"},
	{name: "post_dial_seconds", kind: number, home: inFacts, definition: "Time from dialing to ringing"},
	{name: "ring_seconds", kind: number, home: inFacts, definition: "Time from ringing to the answer"},
	{name: "transcribe_seconds", kind: number, home: inFacts, definition: "Time from the hang-up to the outcome"},
	{name: "turns", kind: number, home: inFacts, definition: "How many turns the call has"},
	{name: "cost", kind: number, home: inFacts, definition: "The call's cost", sql: "toFloat64(cost)"},
	{name: "numbers.KEY", kind: number, home: inFacts, definition: "One of your numbers; missing if the call lacks it"},
}

// lookup finds a field by its name, which may be that of a label or a number.
func lookup(name string) (field, bool) {
	generic := name
	group, key, keyed := strings.Cut(name, ".")
	if keyed && key != "" {
		generic = group + ".KEY"
	}
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == generic })
	if i < 0 {
		return field{}, false
	}
	f := fields[i]
	switch f.name = name; {
	case keyed && f.kind == text:
		f.sql = "labels[" + Quote(key) + "]"
	case keyed:
		f.sql = fmt.Sprintf("if(mapContains(numbers, %[1]s), numbers[%[1]s], NULL)", Quote(key))
	case f.sql == "":
		f.sql = name
	}
	return f, true
}

func dimension(name string) (field, error) {
	if f, ok := lookup(name); ok && f.dimension {
		return f, nil
	}
	return field{}, invalid("there is no dimension %q%s", name, suggest(name, fieldNames(func(f field) bool { return f.dimension })))
}

func fieldNames(keep func(field) bool) (names []string) {
	for _, f := range fields {
		if keep(f) {
			names = append(names, f.name)
		}
	}
	return names
}

func (f field) secret() bool { return f.name == "cost" || f.name == "currency" }

// check refuses a value that the field can never hold, since a filter on it would quietly match nothing.
func (f field) check(value string) error {
	if f.values == nil || value == "" || slices.Contains(f.values, value) {
		return nil
	}
	return fmt.Errorf("%s of an ended call is one of %s, never %q", f.name, strings.Join(f.values, ", "), value)
}

// uses is the fields that an expression or a query reads.
type uses []field

func (u uses) secret() bool { return slices.ContainsFunc(u, field.secret) }

func (u uses) in(h home) bool {
	return slices.ContainsFunc(u, func(f field) bool { return f.home == h })
}

func (f field) info() *pb.FieldInfo {
	return &pb.FieldInfo{Name: f.name, Definition: f.definition, Type: string(f.kind), InCounters: f.home != inFacts}
}

// Quote returns text as a ClickHouse string literal. Every byte that could mean something to SQL, or
// to the driver's own parameter binding, is written in hexadecimal.
func Quote(s string) string {
	var b strings.Builder
	b.WriteByte('\'')
	for _, c := range []byte(s) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, `\x%02X`, c)
		}
	}
	b.WriteByte('\'')
	return b.String()
}

func invalid(format string, args ...any) error { return problem.New(problem.Invalid, format, args...) }

// suggest names the nearest of the valid names, as the end of a message.
func suggest(name string, valid []string) string {
	name = strings.ToLower(name[:min(len(name), maxName)])
	return fmt.Sprintf("; did you mean %q?", slices.MinFunc(valid, func(a, b string) int { return distance(name, a) - distance(name, b) }))
}

// distance counts the insertions and deletions that turn a into b, so that a part of a name is near the whole.
func distance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			best := max(common[j], common[j+1])
			if a[i] == b[j] {
				best = diagonal + 1
			}
			diagonal, common[j+1] = common[j+1], best
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}
