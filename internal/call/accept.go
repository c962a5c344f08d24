package call

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Report is one that was accepted: its text is clean, and all three stores can hold it.
type Report struct {
	Key Key
	// At is when it happened and Received when callfold got it, both to the microsecond.
	At, Received time.Time
	Msg          *pb.Report
	// Config is Msg.AgentConfig in canonical form, or nil.
	Config *Config
	// MixedCosts says that Msg.Costs are in currencies that differ and are not known, as in an export.
	MixedCosts bool
}

// Accept cleans m in place and validates it, for a tenant that the caller has authorized.
func Accept(tenant string, m *pb.Report, received time.Time) (Report, *pb.Rejection) {
	v := validator{latest: received.Add(MaxAhead)}
	r := Report{Key: Key{tenant, m.CallId, max(m.Attempt, 1)}, Received: received.Truncate(time.Microsecond), Msg: m}
	if size := m.SizeVT(); size > MaxReportBytes {
		v.fail("report", "is %d bytes; the limit is %d", size, MaxReportBytes)
		return r, v.rejection
	}
	v.known("report", m)
	v.id("call_id", m.CallId)
	v.id("tenant", tenant)
	if m.Attempt > MaxAttempt {
		v.fail("attempt", "is above %d", MaxAttempt)
	}
	r.At = r.Received
	if m.At != nil {
		v.time("at", m.At)
		r.At = m.At.AsTime()
	}
	for i := range TextFields {
		f := &TextFields[i]
		v.text(f.Name, f.in(m), f.limit)
	}
	v.enums(m)
	v.duration("talk_seconds", m.TalkSeconds, time.Second)
	v.duration("billed_seconds", m.BilledSeconds, time.Second)
	v.duration("timeout_seconds", m.TimeoutSeconds, time.Second)
	v.money(m)
	v.custom(m)
	v.conversation(m)
	v.clear(m.Clear)
	if len(m.AgentConfig.GetFields()) > 0 {
		var err error
		if r.Config, err = canonicalConfig(m.AgentConfig); err != nil {
			v.fail("agent_config", "%s", err)
		}
	}
	return r, v.rejection
}

// CheckID says what is wrong with a call id or a tenant's name, if anything.
func CheckID(field, id string) error {
	var v validator
	if v.id(field, id); v.rejection != nil {
		return fmt.Errorf("%s %s", field, v.rejection.Message)
	}
	return nil
}

// Clean replaces NUL and invalid UTF-8, which PostgreSQL refuses, with U+FFFD.
func Clean(s string) string {
	if utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 {
		return s
	}
	return strings.Map(func(r rune) rune {
		if r == 0 {
			return utf8.RuneError
		}
		return r
	}, s)
}

// cleanKeys cleans a map's keys in place. Of keys that become equal, the same one always wins.
func cleanKeys[V any](m map[string]V) {
	var dirty []string
	for k := range m {
		if Clean(k) != k {
			dirty = append(dirty, k)
		}
	}
	slices.Sort(dirty)
	for _, k := range dirty {
		m[Clean(k)] = m[k]
		delete(m, k)
	}
}

// A validator keeps the first fault that it finds.
type validator struct {
	latest    time.Time
	rejection *pb.Rejection
}

func (v *validator) fail(field, format string, args ...any) {
	if v.rejection == nil {
		v.rejection = &pb.Rejection{Field: field, Message: fmt.Sprintf(format, args...)}
	}
}

// within runs check, and only if that finds the first fault puts a prefix on the field's name, since names cost allocations.
func (v *validator) within(prefix func() string, check func()) {
	if v.rejection != nil {
		return
	}
	if check(); v.rejection != nil {
		v.rejection.Field = prefix() + v.rejection.Field
	}
}

func (v *validator) known(field string, m proto.Message) {
	if len(m.ProtoReflect().GetUnknown()) > 0 {
		v.fail(field, "has a field that this version of callfold does not know")
	}
}

func (v *validator) id(field, id string) {
	switch {
	case id == "":
		v.fail(field, "is required")
	case len(id) > MaxIDBytes:
		v.fail(field, "is %d bytes; the limit is %d", len(id), MaxIDBytes)
	// A repaired id could name another call, so one that needs or has had repair is refused.
	case strings.ContainsRune(id, utf8.RuneError) || strings.IndexByte(id, 0) >= 0:
		v.fail(field, "holds NUL, U+FFFD or invalid UTF-8")
	}
}

func (v *validator) text(field string, s *string, limit int) {
	if *s == "" {
		return
	}
	if *s = Clean(*s); len(*s) > limit {
		v.fail(field, "is %d bytes; the limit is %d", len(*s), limit)
	}
}

func (v *validator) time(field string, at *timestamppb.Timestamp) {
	switch {
	case at == nil:
	case !at.IsValid():
		v.fail(field, "is not a valid time")
	case at.AsTime().Before(Earliest):
		v.fail(field, "is before 2000")
	case at.AsTime().After(v.latest):
		v.fail(field, "is more than a day ahead")
	default:
		at.Nanos -= at.Nanos % 1000
	}
}

func (v *validator) duration(field string, n *float64, unit time.Duration) {
	if n != nil && (math.IsNaN(*n) || *n < 0 || *n > float64(MaxDuration/unit)) {
		v.fail(field, "is %v; a duration is from 0 to 30 days", *n)
	}
}

func (v *validator) enums(m *pb.Report) {
	if m.Status == pb.Status_LOST {
		v.fail("status", "cannot be LOST, which is callfold's own verdict")
	} else if m.Status < 0 || m.Status > pb.Status_FAILED {
		v.fail("status", "is the unknown value %d", m.Status)
	}
	if m.StatusOverride != 0 && !IsOutcome(m.StatusOverride) {
		v.fail("status_override", "must be COMPLETED, NO_ANSWER, BUSY, CANCELED or FAILED")
	}
	if m.Direction < 0 || m.Direction > pb.Direction_OUTBOUND {
		v.fail("direction", "is the unknown value %d", m.Direction)
	}
	if m.AnsweredBy < 0 || m.AnsweredBy > pb.AnsweredBy_MACHINE {
		v.fail("answered_by", "is the unknown value %d", m.AnsweredBy)
	}
}

var (
	// The bounds on digits keep parsing cheap: 1e999999999 would otherwise take gigabytes.
	decimalSyntax = regexp.MustCompile(`^[+-]?(\d{1,64}(\.\d{0,64})?|\.\d{1,64})([eE][+-]?\d{1,2})?$`)
	costLimit     = decimal.New(1, 12)
)

func (v *validator) cost(field, s string) string {
	if s == "" {
		return ""
	}
	if !decimalSyntax.MatchString(s) {
		v.fail(field, `is not a decimal such as "0.0562"`)
		return s
	}
	d, err := decimal.NewFromString(s)
	if d = d.Round(CostPlaces); err != nil || d.Abs().Cmp(costLimit) >= 0 {
		v.fail(field, "must be below 10^12")
	}
	return d.String()
}

func (v *validator) money(m *pb.Report) {
	m.Cost = v.cost("cost", m.Cost)
	entries(v, "costs", m.Costs, func(part string) string { return v.cost("", part) })
	if m.Currency != "" {
		// ISO adds codes, so any three letters pass.
		if m.Currency = strings.ToUpper(m.Currency); !currencySyntax.MatchString(m.Currency) {
			v.fail("currency", "is not an ISO 4217 code such as USD")
		}
	}
}

var currencySyntax = regexp.MustCompile(`^[A-Z]{3}$`)

func (v *validator) custom(m *pb.Report) {
	entries(v, "labels", m.Labels, func(s string) string {
		v.text("", &s, MaxLabelBytes)
		return s
	})
	entries(v, "numbers", m.Numbers, func(n float64) float64 {
		if math.IsNaN(n) || math.IsInf(n, 0) {
			v.fail("", "is not a finite number")
		}
		return n
	})
}

// entries checks a map's keys, and replaces each value by what check returns.
func entries[V comparable](v *validator, field string, m map[string]V, check func(V) V) {
	if len(m) == 0 {
		return
	}
	cleanKeys(m)
	for key, value := range m {
		if key == "" || len(key) > MaxIDBytes {
			v.fail(field, "has a name of %d bytes; a name is 1 to %d", len(key), MaxIDBytes)
		}
		v.within(func() string { return field + "." + key }, func() {
			if checked := check(value); checked != value {
				m[key] = checked
			}
		})
	}
}

func (v *validator) conversation(m *pb.Report) {
	for i, t := range m.Turns {
		v.within(func() string { return fmt.Sprintf("turns[%d]", i) }, func() {
			v.known("", t)
			if t.GetIndex() >= MaxTurns {
				v.fail(".index", "must be below %d", MaxTurns)
			}
			v.text(".role", &t.Role, MaxIDBytes)
			t.Text = Clean(t.Text)
			v.time(".at", t.At)
			v.duration(".latency_ms", t.LatencyMs, time.Millisecond)
			v.duration(".stt_ms", t.SttMs, time.Millisecond)
			v.duration(".llm_ms", t.LlmMs, time.Millisecond)
			v.duration(".tts_ms", t.TtsMs, time.Millisecond)
			// Several turns with no index would all be turn 0, and all but one would be lost.
			if t.Index == nil && i > 0 && m.Turns[0].Index == nil {
				v.fail(".index", "is required when a report has several turns")
			}
		})
	}
	for i, e := range m.Events {
		v.within(func() string { return fmt.Sprintf("events[%d]", i) }, func() {
			v.known("", e)
			v.text(".kind", &e.Kind, MaxIDBytes)
			e.Text = Clean(e.Text)
			v.time(".at", e.At)
		})
	}
}

func (v *validator) clear(names []string) {
	for i := range names {
		names[i] = Clean(names[i])
		if _, _, ok := clearTarget(names[i]); !ok {
			v.fail(fmt.Sprintf("clear[%d]", i), `is %.64q, which is neither a field nor an entry such as "labels.plan"`, names[i])
		}
	}
}

// clearTarget returns the slot, and the key within it, that a name in `clear` stands for.
func clearTarget(name string) (s slot, key string, ok bool) {
	if prefix, key, found := strings.Cut(name, "."); found {
		s, ok = keyed[prefix]
		return s, key, ok && key != "" && len(key) <= MaxIDBytes
	}
	s, ok = clearable[name]
	return s, "", ok
}
