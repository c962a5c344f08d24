package call

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"strings"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Fact is one revision of an ended call, as analytics see it. When the call changes, an exact
// copy with Sign -1 takes it back.
type Fact struct {
	Sign int8
	// Call holds no phone numbers, turns or free text. Its Revision orders the facts of one call.
	Call *pb.Call
	// Line is the tenant's own number.
	Line string
	// Contact is a keyed hash of the other party's number, or 0 if that is unknown.
	Contact uint64
	// Turns counts the call's turns, and Latencies holds the latency_ms of those that have one.
	Turns     uint32
	Latencies []float32
}

// Counted reports whether a stored call belongs in metrics.
func Counted(c *pb.Call) bool { return c.Status >= pb.Status_TRANSCRIBING && !c.GetVoid() }

// FactOf returns the fact for a stored call. secret is the tenant's key for hashing contacts.
func FactOf(c *pb.Call, sign int8, secret []byte) Fact {
	line, other := Parties(c)
	f := Fact{Sign: sign, Line: line, Contact: contact(other, secret), Turns: uint32(len(c.Turns))}
	for _, t := range c.Turns {
		if t.LatencyMs != nil {
			f.Latencies = append(f.Latencies, float32(*t.LatencyMs))
		}
	}
	f.Call = &pb.Call{
		Tenant: c.Tenant, CallId: c.CallId, Attempt: c.Attempt, Revision: c.Revision,
		Status: c.Status, Answered: c.Answered, EndReason: c.EndReason, Direction: c.Direction,
		Provider: c.Provider, ParentCallId: c.ParentCallId, Agent: c.Agent, AgentVersion: c.AgentVersion,
		Campaign: c.Campaign, Region: c.Region, Language: c.Language, AnsweredBy: c.AnsweredBy,
		Disposition: c.Disposition, TalkSeconds: c.TalkSeconds, BilledSeconds: c.BilledSeconds,
		Cost: c.Cost, Currency: c.Currency, Labels: c.Labels, Numbers: c.Numbers, Timeline: c.Timeline,
		CreatedAt: c.CreatedAt, StartedAt: c.StartedAt, AnsweredAt: c.AnsweredAt, EndedAt: c.EndedAt,
	}
	return f
}

// Parties returns the tenant's own number and the other party's. A call of unknown direction has
// no line, since guessing wrong would show a person's number in clear; its callee is the other party.
func Parties(c *pb.Call) (line, other string) {
	switch c.Direction {
	case pb.Direction_INBOUND:
		return c.To, c.From
	case pb.Direction_OUTBOUND:
		return c.From, c.To
	default:
		return "", c.To
	}
}

// Phone drops the punctuation that people put in phone numbers, so that two spellings compare equal.
func Phone(number string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("+-(). ", r) {
			return -1
		}
		return r
	}, number)
}

func contact(number string, secret []byte) uint64 {
	number = Phone(number)
	if number == "" {
		return 0
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(number))
	return binary.BigEndian.Uint64(mac.Sum(nil))
}
