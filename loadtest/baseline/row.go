package baseline

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A row is what one report, or several of one call, say.
type row struct {
	key     call.Key
	created time.Time
	status  pb.Status
	// reached holds the first time of each phase, and outcome that of the outcome.
	reached [pb.Status_TRANSCRIBING + 1]time.Time
	outcome time.Time
	turns   []*pb.Turn
	cost    string
	costs   map[string]string
	costAt  time.Time
	plain   [len(plainColumns)]string
}

// plainColumns are those that a workload only ever sets to one value.
var plainColumns = [...]struct {
	name, sqlType string
	of            func(*call.Report) string
}{
	{"direction", "text", func(r *call.Report) string { return call.EnumName(r.Msg.Direction) }},
	{"from_number", "text", func(r *call.Report) string { return r.Msg.From }},
	{"to_number", "text", func(r *call.Report) string { return r.Msg.To }},
	{"provider", "text", func(r *call.Report) string { return r.Msg.Provider }},
	{"provider_call_id", "text", func(r *call.Report) string { return r.Msg.ProviderCallId }},
	{"agent", "text", func(r *call.Report) string { return r.Msg.Agent }},
	{"agent_version", "text", func(r *call.Report) string { return r.Msg.AgentVersion }},
	{"campaign", "text", func(r *call.Report) string { return r.Msg.Campaign }},
	{"region", "text", func(r *call.Report) string { return r.Msg.Region }},
	{"language", "text", func(r *call.Report) string { return r.Msg.Language }},
	{"disposition", "text", func(r *call.Report) string { return r.Msg.Disposition }},
	{"currency", "text", func(r *call.Report) string { return r.Msg.Currency }},
	{"recording_url", "text", func(r *call.Report) string { return r.Msg.RecordingUrl }},
	{"labels", "jsonb", func(r *call.Report) string { return object(r.Msg.Labels) }},
	{"agent_config_hash", "text", func(r *call.Report) string {
		if r.Config == nil {
			return ""
		}
		return r.Config.Hash
	}},
}

// add merges a report by the same rules as upsert.sql. A call's reports must be added in order of time.
func (w *row) add(r *call.Report) {
	m := r.Msg
	w.key, w.created, w.status = r.Key, cmp.Or(w.created, r.At), max(w.status, m.Status)
	if call.IsOutcome(m.Status) {
		w.outcome = cmp.Or(w.outcome, r.At)
	} else {
		w.reached[m.Status] = cmp.Or(w.reached[m.Status], r.At)
	}
	for _, turn := range m.Turns {
		at, found := slices.BinarySearchFunc(w.turns, turn, func(a, b *pb.Turn) int { return cmp.Compare(a.GetIndex(), b.GetIndex()) })
		if !found {
			w.turns = slices.Insert(w.turns, at, turn)
		}
	}
	if m.Cost != "" {
		w.cost, w.costAt = m.Cost, r.At
	}
	if len(m.Costs) > 0 {
		if w.costs == nil {
			w.costs = map[string]string{}
		}
		maps.Copy(w.costs, m.Costs)
		var sum decimal.Decimal
		for _, part := range w.costs {
			sum = sum.Add(decimal.RequireFromString(part)) // the service has validated it
		}
		w.cost, w.costAt = sum.String(), r.At
	}
	for i := range plainColumns {
		w.plain[i] = cmp.Or(plainColumns[i].of(r), w.plain[i])
	}
}

// A shape says which columns rows set: a bit for each plain column, and then one for each group.
type shape uint32

const (
	withStatus shape = 1 << (len(plainColumns) + iota)
	withTurns
	withCost
)

func (w *row) shape() (s shape) {
	for i, value := range w.plain {
		if value != "" {
			s |= 1 << i
		}
	}
	if w.status != 0 {
		s |= withStatus
	}
	if len(w.turns) > 0 {
		s |= withTurns
	}
	if w.cost != "" {
		s |= withCost
	}
	return s
}

// A param is one parameter of the upsert. It is sent as one type and cast to its column's.
type param struct {
	Name, Sent, Type string
	// needs is the shape that calls for it, or 0 if every upsert has it.
	needs shape
	one   func(*row) any
	many  func([]row) any
}

func paramOf[T any](name, sent, sqlType string, needs shape, of func(*row) T) param {
	return param{name, sent, sqlType, needs, func(w *row) any { return of(w) }, func(rows []row) any {
		values := make(pgtype.FlatArray[T], len(rows))
		for i := range rows {
			values[i] = of(&rows[i])
		}
		return values
	}}
}

func textParam(name, sqlType string, needs shape, of func(*row) string) param {
	return paramOf(name, "text", sqlType, needs, func(w *row) pgtype.Text {
		s := of(w)
		return pgtype.Text{String: s, Valid: s != ""}
	})
}

func timeParam(name string, needs shape, of func(*row) time.Time) param {
	return paramOf(name, "timestamptz", "timestamptz", needs, func(w *row) pgtype.Timestamptz {
		t := of(w)
		return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()}
	})
}

func phaseParam(name string, phase pb.Status) param {
	return timeParam(name, withStatus, func(w *row) time.Time { return w.reached[phase] })
}

var params = func() []param {
	list := []param{
		textParam("call_id", "text", 0, func(w *row) string { return w.key.ID }),
		textParam("tenant", "text", 0, func(w *row) string { return w.key.Tenant }),
		paramOf("attempt", "integer", "integer", 0, func(w *row) int32 { return int32(w.key.Attempt) }),
		timeParam("created_at", 0, func(w *row) time.Time { return w.created }),
		textParam("status", "text", withStatus, func(w *row) string { return call.EnumName(w.status) }),
		phaseParam("queued_at", pb.Status_QUEUED), phaseParam("dialing_at", pb.Status_DIALING),
		phaseParam("ringing_at", pb.Status_RINGING), phaseParam("answered_at", pb.Status_IN_PROGRESS),
		timeParam("ended_at", withStatus, func(w *row) time.Time { return cmp.Or(w.reached[pb.Status_TRANSCRIBING], w.outcome) }),
		timeParam("outcome_at", withStatus, func(w *row) time.Time { return w.outcome }),
		textParam("turns", "jsonb", withTurns, func(w *row) string { return turnsJSON(w.turns) }),
		paramOf("last_turn", "integer", "integer", withTurns, func(w *row) pgtype.Int4 {
			if len(w.turns) == 0 {
				return pgtype.Int4{}
			}
			return pgtype.Int4{Int32: int32(w.turns[len(w.turns)-1].GetIndex()), Valid: true}
		}),
		textParam("cost", "numeric", withCost, func(w *row) string { return w.cost }),
		textParam("costs", "jsonb", withCost, func(w *row) string { return object(w.costs) }),
		timeParam("cost_at", withCost, func(w *row) time.Time { return w.costAt }),
	}
	for i, c := range plainColumns {
		list = append(list, textParam(c.name, c.sqlType, 1<<i, func(w *row) string { return w.plain[i] }))
	}
	return list
}()

func object(m map[string]string) string {
	if len(m) == 0 {
		return ""
	}
	b, _ := json.Marshal(m) // a map of strings cannot fail
	return string(b)
}

func turnsJSON(turns []*pb.Turn) string {
	if len(turns) == 0 {
		return ""
	}
	b := make([]byte, 0, 256*len(turns))
	for _, turn := range turns {
		b = records.AppendTurn(append(b, ','), turn)
	}
	b[0] = '['
	return string(append(b, ']'))
}
