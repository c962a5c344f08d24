package records

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Detail says how much of a row to read.
type Detail bool

const (
	// Whole reads all that is needed to go on folding.
	Whole Detail = true
	// Brief leaves out an ended call's turns and transcript, which are most of its bytes. Do not write it back.
	Brief Detail = false
)

// selected lists the columns that scanRow reads.
func (d Detail) selected() string {
	names := []string{"tenant", "call_id", "attempt", "month", "revision", "updated_at", "heard_at", "change_seq", "fold", "turns", "agent_config_hash", "labels"}
	for _, f := range call.TextFields {
		names = append(names, f.Column)
	}
	for i, name := range names {
		if d == Brief && (name == "turns" || name == "transcript") {
			names[i] = "NULL::text AS " + name
		}
	}
	return strings.Join(names, ", ")
}

// storedTurn is pb.Turn with the time as encoding/json reads it.
type storedTurn struct {
	Index     uint32    `json:"index"`
	Role      string    `json:"role"`
	Text      string    `json:"text"`
	At        time.Time `json:"at"`
	LatencyMs *float64  `json:"latency_ms"`
	SttMs     *float64  `json:"stt_ms"`
	LlmMs     *float64  `json:"llm_ms"`
	TtsMs     *float64  `json:"tts_ms"`
}

// scanRow reads the selected columns, after any that go into first. It leaves row.call nil.
func scanRow(rows pgx.CollectableRow, first ...any) (*row, error) {
	r := &row{record: new(call.Record)}
	var (
		key     = &r.record.Key
		heard   pgtype.Timestamptz
		fold    []byte
		turns   []byte
		columns pb.Call
	)
	into := append(first, &key.Tenant, &key.ID, &key.Attempt, &r.month, &r.record.Revision, &r.record.UpdatedAt,
		&heard, (*zeronull.Int8)(&r.change), &fold, &turns, (*zeronull.Text)(&columns.AgentConfigHash), &columns.Labels)
	for _, f := range call.TextFields {
		into = append(into, (*zeronull.Text)(f.Of(&columns)))
	}
	if err := rows.Scan(into...); err != nil {
		return nil, damaged(*key, err)
	}
	r.record.HeardAt = heard.Time

	var stored []storedTurn
	if turns != nil {
		if err := json.Unmarshal(turns, &stored); err != nil {
			return nil, damaged(*key, err)
		}
	}
	for _, t := range stored {
		turn := &pb.Turn{Index: &t.Index, Role: t.Role, Text: t.Text, LatencyMs: t.LatencyMs, SttMs: t.SttMs, LlmMs: t.LlmMs, TtsMs: t.TtsMs}
		if !t.At.IsZero() {
			turn.At = timestamppb.New(t.At)
		}
		columns.Turns = append(columns.Turns, turn)
	}
	fold, err := decodeFold(fold)
	if err == nil {
		err = r.record.ReadFold(string(fold), &columns)
	}
	if err != nil {
		return nil, damaged(*key, err)
	}
	return r, nil
}
