package records

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A row is one revision of a call on its way into PostgreSQL.
type row struct {
	record *call.Record
	call   *pb.Call
	month  time.Time
	// change is the transaction's place in the change feed, or 0 if the call has never ended.
	change int64
}

// A column's value is nil for NULL, and otherwise whatever pgx encodes as the column's type.
type column struct {
	name  string
	value func(*row) any
}

// keyColumns is how many of the columns make up the primary key.
const keyColumns = 4

// columns lists every column of callfold.calls.
var columns = append([]column{
	{"call_id", func(r *row) any { return r.call.CallId }},
	{"tenant", func(r *row) any { return r.call.Tenant }},
	{"attempt", func(r *row) any { return int32(r.call.Attempt) }},
	{"month", func(r *row) any { return pgtype.Date{Time: r.month, Valid: true} }},
	{"status", func(r *row) any { return r.call.Status.String() }},
	{"answered", func(r *row) any { return r.call.GetAnswered() }},
	{"void", func(r *row) any { return r.call.GetVoid() }},
	{"truncated", func(r *row) any { return r.call.Truncated }},
	{"direction", func(r *row) any { return text(call.EnumName(r.call.Direction)) }},
	{"answered_by", func(r *row) any { return text(call.EnumName(r.call.AnsweredBy)) }},
	{"created_at", func(r *row) any { return instant(r.call.CreatedAt) }},
	{"started_at", func(r *row) any { return instant(r.call.StartedAt) }},
	{"queued_at", reached(pb.Status_QUEUED, pb.Status_QUEUED)},
	{"dialing_at", reached(pb.Status_DIALING, pb.Status_DIALING)},
	{"ringing_at", reached(pb.Status_RINGING, pb.Status_RINGING)},
	{"answered_at", func(r *row) any { return instant(r.call.AnsweredAt) }},
	{"ended_at", func(r *row) any { return instant(r.call.EndedAt) }},
	{"outcome_at", reached(pb.Status_COMPLETED, pb.Status_FAILED)},
	{"talk_seconds", func(r *row) any { return figure(r.call.TalkSeconds) }},
	{"billed_seconds", func(r *row) any { return figure(r.call.BilledSeconds) }},
	{"cost", func(r *row) any { return money(r.call.Cost) }},
	{"costs", func(r *row) any { return object(r.call.Costs, call.AppendJSONString) }},
	{"labels", func(r *row) any { return object(r.call.Labels, call.AppendJSONString) }},
	{"numbers", func(r *row) any { return object(r.call.Numbers, call.AppendJSONNumber) }},
	{"events", func(r *row) any { return array(r.call.Events, appendEvent) }},
	{"turns", onceEnded(func(r *row) any { return array(r.call.Turns, AppendTurn) })},
	{"agent_config_hash", func(r *row) any { return text(r.call.AgentConfigHash) }},
	{"revision", func(r *row) any { return int32(r.record.Revision) }},
	{"updated_at", func(r *row) any { return r.record.UpdatedAt }},
	{"heard_at", func(r *row) any {
		if call.Final(r.call.Status) {
			return nil
		}
		return r.record.HeardAt
	}},
	{"change_seq", func(r *row) any { return pgtype.Int8{Int64: r.change, Valid: r.change != 0} }},
	{"fold", func(r *row) any { return encodeFold(r.record) }},
}, textColumns()...)

func textColumns() (list []column) {
	for _, f := range call.TextFields {
		value := func(r *row) any { return text(*f.Of(r.call)) }
		if f.Name == "transcript" {
			value = onceEnded(value)
		}
		list = append(list, column{f.Column, value})
	}
	return list
}

func (r *row) values(into []any) []any {
	for _, c := range columns {
		into = append(into, c.value(r))
	}
	return into
}

var columnNames = func() (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	return names
}()

// updateCall binds every column and copies none from the stored row, so the change stream never
// says "unchanged TOAST" in place of a value.
var updateCall = func() string {
	var pairs []string
	for i, name := range columnNames {
		pairs = append(pairs, fmt.Sprintf("%s = $%d", name, i+1))
	}
	return "UPDATE callfold.calls SET " + strings.Join(pairs[keyColumns:], ", ") + " WHERE " + strings.Join(pairs[:keyColumns], " AND ")
}()

// onceEnded leaves a column NULL in a checkpoint; see call.Record.Ended.
func onceEnded(value func(*row) any) func(*row) any {
	return func(r *row) any {
		if !r.record.Ended() {
			return nil
		}
		return value(r)
	}
}

// reached is the first time in the timeline of any status in a range.
func reached(from, to pb.Status) func(*row) any {
	return func(r *row) any {
		for _, t := range r.call.Timeline {
			if t.Status >= from && t.Status <= to {
				return instant(t.At)
			}
		}
		return nil
	}
}

func text(s string) any {
	if s == "" {
		return nil
	}
	return s
}

func instant(t *timestamppb.Timestamp) any {
	if t == nil {
		return nil
	}
	return pgtype.Timestamptz{Time: t.AsTime(), Valid: true}
}

func figure(n *float64) any {
	if n == nil {
		return nil
	}
	return *n
}

func money(s string) any {
	d, err := decimal.NewFromString(s)
	if err != nil {
		return nil
	}
	return pgtype.Numeric{Int: d.Coefficient(), Exp: d.Exponent(), Valid: true}
}

func object[V any](m map[string]V, appendValue func([]byte, V) []byte) any {
	if len(m) == 0 {
		return nil
	}
	b := make([]byte, 0, 48*len(m))
	for key, value := range m {
		b = appendValue(append(call.AppendJSONString(append(b, ','), key), ':'), value)
	}
	b[0] = '{'
	return json.RawMessage(append(b, '}'))
}

func array[V any](list []V, appendValue func([]byte, V) []byte) any {
	if len(list) == 0 {
		return nil
	}
	b := make([]byte, 0, 256*len(list))
	for _, value := range list {
		b = appendValue(append(b, ','), value)
	}
	b[0] = '['
	return json.RawMessage(append(b, ']'))
}

// AppendTurn adds a turn as the column `turns` holds it, which is as the API's JSON has it.
// It is written out because protojson takes ten times as long, for every turn of every call.
func AppendTurn(b []byte, t *pb.Turn) []byte {
	b = strconv.AppendUint(append(b, `{"index":`...), uint64(t.GetIndex()), 10)
	b = appendTime(appendText(appendText(b, `,"role":`, t.Role), `,"text":`, t.Text), `,"at":`, t.At)
	for i, ms := range [...]*float64{t.LatencyMs, t.SttMs, t.LlmMs, t.TtsMs} {
		if ms != nil {
			name := [...]string{`,"latency_ms":`, `,"stt_ms":`, `,"llm_ms":`, `,"tts_ms":`}[i]
			b = call.AppendJSONNumber(append(b, name...), *ms)
		}
	}
	return append(b, '}')
}

func appendEvent(b []byte, e *pb.Event) []byte {
	return append(appendText(appendText(appendTime(b, `{"at":`, e.At), `,"kind":`, e.Kind), `,"text":`, e.Text), '}')
}

func appendText(b []byte, name, s string) []byte {
	if s == "" {
		return b
	}
	return call.AppendJSONString(append(b, name...), s)
}

func appendTime(b []byte, name string, t *timestamppb.Timestamp) []byte {
	if t == nil {
		return b
	}
	return append(t.AsTime().AppendFormat(append(append(b, name...), '"'), time.RFC3339Nano), '"')
}
