package importer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/reportjson"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A kind says how a field's cells are spelled.
type kind int

const (
	kindText kind = iota
	// kindDigits is text that a spreadsheet may have taken for a number, such as an id or a phone number.
	kindDigits
	kindProse
	kindWord
	kindTime
	kindNumber
)

// A field is something that a column can hold.
type field struct {
	name string
	kind kind
	// set is given a cell that is not empty.
	set func(m *mapper, d *draft, cell string) error
}

// aliases lists other names of each field's column, the likeliest first.
var aliases = map[string]string{
	"call_id": "call_sid call_uuid sid uuid unique_id id", "status": "call_status state call_state",
	"from": "from_number caller caller_number src", "to": "to_number callee called_number dst",
	"direction": "call_direction", "end_reason": "ended_reason hangup_cause hangup_reason",
	"agent": "agent_id agent_name", "campaign": "campaign_id campaign_name", "recording_url": "recording",
	"created_at": "created date_created", "started_at": "start_time started start call_date date_time date+time date",
	"answered_at": "answer_time", "ended_at": "end_time ended end completed_at finished_at",
	"updated_at": "updated date_updated", "at": "timestamp",
	"talk_seconds":   "talk_time talk_duration billsec duration_seconds duration_secs duration_sec duration_s call_duration duration",
	"talk_ms":        "duration_ms",
	"talk_minutes":   "duration_minutes duration_min",
	"billed_seconds": "billed_duration bill_duration", "cost": "total_cost price", "currency": "price_unit",
}

var fields = append([]field{
	{"call_id", kindDigits, func(_ *mapper, d *draft, cell string) error { d.fields.CallId = cell; return nil }},
	{"tenant", kindText, func(_ *mapper, d *draft, cell string) error { d.tenant = cell; return nil }},
	{"attempt", kindNumber, func(m *mapper, d *draft, cell string) error {
		n, err := m.numbers.float(cell)
		if err == nil && (n < 0 || n > call.MaxAttempt || n != math.Trunc(n)) {
			return fmt.Errorf("%.64q is not a whole number up to %d", cell, call.MaxAttempt)
		}
		d.fields.Attempt = uint32(n)
		return err
	}},
	{"status", kindWord, func(m *mapper, d *draft, cell string) (err error) { d.status, err = m.status(cell); return err }},
	{"status_override", kindWord, func(m *mapper, d *draft, cell string) (err error) {
		d.fields.StatusOverride, err = m.status(cell)
		return err
	}},
	word("direction", directions, func(d *draft, v pb.Direction) { d.fields.Direction = v }),
	word("answered_by", answerers, func(d *draft, v pb.AnsweredBy) { d.fields.AnsweredBy = v }),
	word("void", booleans, func(d *draft, v bool) { d.fields.Void = &v }),
	instant("created_at", func(d *draft) *time.Time { return &d.created }),
	instant("started_at", func(d *draft) *time.Time { return &d.started }),
	instant("queued_at", func(d *draft) *time.Time { return &d.reached[pb.Status_QUEUED] }),
	instant("dialing_at", func(d *draft) *time.Time { return &d.reached[pb.Status_DIALING] }),
	instant("ringing_at", func(d *draft) *time.Time { return &d.reached[pb.Status_RINGING] }),
	instant("answered_at", func(d *draft) *time.Time { return &d.reached[pb.Status_IN_PROGRESS] }),
	instant("ended_at", func(d *draft) *time.Time { return &d.ended }),
	instant("updated_at", func(d *draft) *time.Time { return &d.updated }),
	instant("at", func(d *draft) *time.Time { return &d.at }),
	{"timeline", kindProse, setTimeline},
	// Of several units, the last that a row has is kept.
	duration("talk_minutes", time.Minute, func(r *pb.Report) **float64 { return &r.TalkSeconds }),
	duration("talk_ms", time.Millisecond, func(r *pb.Report) **float64 { return &r.TalkSeconds }),
	duration("talk_seconds", time.Second, func(r *pb.Report) **float64 { return &r.TalkSeconds }),
	duration("billed_seconds", time.Second, func(r *pb.Report) **float64 { return &r.BilledSeconds }),
	duration("timeout_seconds", time.Second, func(r *pb.Report) **float64 { return &r.TimeoutSeconds }),
	{"cost", kindNumber, func(m *mapper, d *draft, cell string) (err error) {
		d.fields.Cost, d.fields.Currency, err = m.numbers.money(cell)
		return err
	}},
	{"labels", kindProse, func(m *mapper, d *draft, cell string) error {
		return m.objects.members(cell, func(name, value string) { put(&d.fields.Labels, name, value) })
	}},
	structure("numbers"), structure("costs"), structure("turns"), structure("events"), structure("agent_config"),
}, textFields()...)

func textFields() (list []field) {
	for _, f := range call.TextFields {
		descriptor := (*pb.Report)(nil).ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(f.Name))
		kind := kindText
		switch f.Name {
		case "from", "to", "provider_call_id", "parent_call_id":
			kind = kindDigits
		case "summary", "transcript":
			kind = kindProse
		}
		list = append(list, field{f.Name, kind, func(_ *mapper, d *draft, cell string) error {
			d.fields.ProtoReflect().Set(descriptor, protoreflect.ValueOfString(cell))
			return nil
		}})
	}
	return list
}

// fieldNamed finds one of fields, or an entry such as labels.plan.
func fieldNamed(name string) (field, bool) {
	collection, key, _ := strings.Cut(name, ".")
	switch collection = strings.ToLower(collection); {
	case key != "" && collection == "labels":
		return field{"labels." + key, kindText, func(_ *mapper, d *draft, cell string) error {
			put(&d.fields.Labels, key, cell)
			return nil
		}}, true
	case key != "" && collection == "numbers":
		return field{"numbers." + key, kindNumber, func(m *mapper, d *draft, cell string) error {
			n, err := m.numbers.float(cell)
			put(&d.fields.Numbers, key, n)
			return err
		}}, true
	case key != "" && collection == "costs":
		return field{"costs." + key, kindNumber, func(m *mapper, d *draft, cell string) error {
			amount, _, err := m.numbers.money(cell)
			put(&d.fields.Costs, key, amount)
			return err
		}}, true
	}
	if i := slices.IndexFunc(fields, func(f field) bool { return f.name == strings.ToLower(name) }); i >= 0 {
		return fields[i], true
	}
	return field{}, false
}

func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func instant(name string, in func(*draft) *time.Time) field {
	return field{name, kindTime, func(m *mapper, d *draft, cell string) (err error) {
		*in(d), err = m.times.parse(cell)
		return err
	}}
}

func duration(name string, unit time.Duration, in func(*pb.Report) **float64) field {
	return field{name, kindNumber, func(m *mapper, d *draft, cell string) error {
		seconds, err := m.numbers.seconds(cell, unit)
		*in(d.fields) = &seconds
		return err
	}}
}

// structure is a field whose cells hold JSON, as a report has it.
func structure(name string) field {
	return field{name, kindProse, func(_ *mapper, d *draft, cell string) error {
		if !jsontext.Value(cell).IsValid(lenient...) {
			return errors.New("is not valid JSON")
		}
		part, rejection := reportjson.Decode([]byte(`{"` + name + `":` + cell + "}"))
		if rejection != nil {
			return fmt.Errorf("%s %s", rejection.Field, rejection.Message)
		}
		for i, turn := range part.Turns {
			if turn.Index == nil {
				turn.Index = new(uint32(i))
			}
		}
		proto.Merge(d.fields, part)
		return nil
	}}
}

func setTimeline(m *mapper, d *draft, cell string) error {
	var steps []struct {
		Status string `json:"status"`
		At     string `json:"at"`
	}
	if err := json.Unmarshal([]byte(cell), &steps); err != nil {
		return errors.New(`is not a list such as [{"status":"RINGING","at":"2026-04-03T09:30:00Z"}]`)
	}
	d.exact, d.reached = true, [len(d.reached)]time.Time{}
	for _, step := range steps {
		status, err := m.status(step.Status)
		if err != nil {
			return err
		}
		if d.reached[status], err = m.times.parse(step.At); err != nil {
			return err
		}
	}
	return nil
}

// plain reduces a name or a word to its letters and digits, in lower case.
func plain(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, s)
}

// A vocabulary maps plain words to what they mean.
type vocabulary[V comparable] map[string]V

func words[V comparable](spellings map[V]string) vocabulary[V] {
	v := vocabulary[V]{}
	for meaning, list := range spellings {
		for word := range strings.FieldsSeq(list) {
			v[word] = meaning
		}
	}
	return v
}

var (
	statuses = words(map[pb.Status]string{
		pb.Status_QUEUED: "queued scheduled pending", pb.Status_DIALING: "dialing dialling initiated",
		pb.Status_RINGING: "ringing", pb.Status_IN_PROGRESS: "inprogress ongoing active",
		pb.Status_TRANSCRIBING: "transcribing", pb.Status_COMPLETED: "completed complete answered ended done finished success",
		pb.Status_NO_ANSWER: "noanswer notanswered unanswered missed", pb.Status_BUSY: "busy",
		pb.Status_CANCELED: "canceled cancelled", pb.Status_FAILED: "failed error congestion", pb.Status_LOST: "lost",
	})
	directions = words(map[pb.Direction]string{
		pb.Direction_INBOUND:  "inbound incoming in trunkingoriginating",
		pb.Direction_OUTBOUND: "outbound outgoing out outboundapi outbounddial trunkingterminating", 0: "unknown internal",
	})
	answerers = words(map[pb.AnsweredBy]string{
		pb.AnsweredBy_HUMAN:   "human person",
		pb.AnsweredBy_MACHINE: "machine voicemail fax machinestart machineendbeep machineendsilence machineendother", 0: "unknown",
	})
	booleans = words(map[bool]string{true: "true t yes y 1", false: "false f no n 0"})
)

func word[V comparable](name string, known vocabulary[V], set func(*draft, V)) field {
	return field{name, kindWord, func(_ *mapper, d *draft, cell string) error {
		meaning, ok := known[plain(cell)]
		if !ok {
			return fmt.Errorf("%.64q is not a known value; leave the column out with --map %s=", cell, name)
		}
		set(d, meaning)
		return nil
	}}
}
