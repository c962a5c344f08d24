package mviews

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newStore(t testing.TB) *Store {
	t.Helper()
	s, err := Open(testenv.ClickHouse(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	if err := s.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s
}

func ship(t testing.TB, s *Store, facts ...call.Fact) {
	t.Helper()
	if err := s.Live().Deliver(t.Context(), Shipment{ID: uuid.New(), Facts: facts}, 1); err != nil {
		t.Fatal(err)
	}
}

// scalar runs a query that returns one value, as text.
func scalar(t testing.TB, s *Store, query string) string {
	t.Helper()
	var text string
	if err := s.conn.QueryRow(t.Context(), "SELECT ifNull(toString(("+query+")), 'null')").Scan(&text); err != nil {
		t.Fatal(err)
	}
	return text
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// randomFact returns the first revision of a plausible call.
func randomFact(r *rand.Rand, tenant, id string, started time.Time) call.Fact {
	agent := r.IntN(3)
	c := &pb.Call{
		Tenant: tenant, CallId: id, Attempt: pick[uint32](r, 1, 1, 1, 2), Revision: new(uint32(1)), Answered: new(r.IntN(100) < 45),
		Direction: pb.Direction_OUTBOUND, Provider: "twilio", Agent: fmt.Sprint("agent-", agent), AgentVersion: pick(r, "v1", "v2"),
		Campaign: fmt.Sprint("campaign-", agent*2+r.IntN(2)), Region: pick(r, "IN-MH", "IN-KA", "IN-TN", "IN-DL", ""),
		Language: pick(r, "hi", "en", "ta"), Labels: map[string]string{"plan": pick(r, "gold", "silver", "free"), "list": "a"},
		StartedAt: timestamppb.New(started),
	}
	at := started.Add(-time.Duration(r.IntN(5000)) * time.Millisecond)
	c.CreatedAt = timestamppb.New(at)
	reach := func(status pb.Status, after time.Duration) *timestamppb.Timestamp {
		at = at.Add(after)
		c.Status, c.Timeline = status, append(c.Timeline, &pb.Transition{Status: status, At: timestamppb.New(at)})
		return timestamppb.New(at)
	}
	upTo := func(ms int) time.Duration { return time.Duration(1+r.IntN(ms)) * time.Millisecond }
	if r.IntN(10) > 0 {
		reach(pb.Status_QUEUED, 0)
	}
	reach(pb.Status_DIALING, started.Sub(at))
	if r.IntN(10) > 0 {
		reach(pb.Status_RINGING, upTo(3000))
	}
	f := call.Fact{Sign: 1, Call: c, Line: pick(r, "+911", "+912"), Contact: uint64(r.IntN(400))}
	if !c.GetAnswered() {
		c.EndedAt = reach(pick(r, pb.Status_NO_ANSWER, pb.Status_NO_ANSWER, pb.Status_BUSY, pb.Status_FAILED, pb.Status_LOST), upTo(25000))
		return f
	}
	talk := time.Duration(1+r.ExpFloat64()*90_000) * time.Millisecond
	c.AnsweredAt = reach(pb.Status_IN_PROGRESS, upTo(9000))
	c.EndedAt = reach(pb.Status_TRANSCRIBING, talk)
	reach(pb.Status_COMPLETED, upTo(20000))
	c.TalkSeconds, c.BilledSeconds = new(talk.Seconds()), new(math.Ceil(talk.Minutes())*60)
	c.AnsweredBy, c.Disposition = pick(r, pb.AnsweredBy_HUMAN, pb.AnsweredBy_HUMAN, pb.AnsweredBy_MACHINE), pick(r, "interested", "declined", "callback")
	c.Cost, c.Currency = fmt.Sprintf("0.%09d", r.IntN(1e9)), "USD"
	if r.IntN(2) == 0 {
		c.Numbers = map[string]float64{"amount": float64(r.IntN(20000)-2000) / 4}
	}
	f.Turns = uint32(talk / (6 * time.Second))
	for range f.Turns {
		f.Latencies = append(f.Latencies, float32(math.Round(700*math.Exp(r.NormFloat64()*0.4))))
	}
	return f
}

func retracted(f call.Fact) call.Fact {
	f.Sign = -1
	return f
}
