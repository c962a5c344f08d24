package mviews

import (
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Shipment is a frozen batch of facts. An ID must always name the same facts.
type Shipment struct {
	ID    uuid.UUID
	Facts []call.Fact
}

// appender is a column of a batch.
type appender interface{ Append(values any) error }

type factColumn struct {
	name string
	fill func(appender, []call.Fact) error
}

func column[T any](name string, value func(*call.Fact) T) factColumn {
	return factColumn{name, func(to appender, facts []call.Fact) error {
		values := make([]T, len(facts))
		for i := range facts {
			values[i] = value(&facts[i])
		}
		return to.Append(values)
	}}
}

func field[T any](name string, value func(*pb.Call) T) factColumn {
	return column(name, func(f *call.Fact) T { return value(f.Call) })
}

var factColumns = []factColumn{
	field("tenant", (*pb.Call).GetTenant),
	field("started_at", func(c *pb.Call) time.Time { return c.StartedAt.AsTime() }),
	field("call_id", (*pb.Call).GetCallId),
	field("attempt", (*pb.Call).GetAttempt),
	field("revision", (*pb.Call).GetRevision),
	column("sign", func(f *call.Fact) int8 { return f.Sign }),
	field("status", func(c *pb.Call) string { return enumName(pb.Status_name, c.Status) }),
	field("answered", (*pb.Call).GetAnswered),
	field("direction", func(c *pb.Call) string { return enumName(pb.Direction_name, c.Direction) }),
	field("answered_by", func(c *pb.Call) string { return enumName(pb.AnsweredBy_name, c.AnsweredBy) }),
	field("agent", (*pb.Call).GetAgent),
	field("agent_version", (*pb.Call).GetAgentVersion),
	field("campaign", (*pb.Call).GetCampaign),
	field("region", (*pb.Call).GetRegion),
	field("language", (*pb.Call).GetLanguage),
	field("provider", (*pb.Call).GetProvider),
	field("disposition", (*pb.Call).GetDisposition),
	field("end_reason", (*pb.Call).GetEndReason),
	field("currency", (*pb.Call).GetCurrency),
	column("line", func(f *call.Fact) string { return f.Line }),
	field("parent_call_id", (*pb.Call).GetParentCallId),
	column("contact", func(f *call.Fact) uint64 { return f.Contact }),
	field("created_at", func(c *pb.Call) time.Time { return c.CreatedAt.AsTime() }),
	field("answered_at", func(c *pb.Call) *time.Time { return optionalTime(c.AnsweredAt) }),
	field("ended_at", func(c *pb.Call) *time.Time { return optionalTime(c.EndedAt) }),
	field("timeline_status", func(c *pb.Call) []string {
		return each(c.Timeline, func(t *pb.Transition) string { return enumName(pb.Status_name, t.Status) })
	}),
	field("timeline_at", func(c *pb.Call) []time.Time {
		return each(c.Timeline, func(t *pb.Transition) time.Time { return t.At.AsTime() })
	}),
	field("talk_seconds", func(c *pb.Call) *float64 { return c.TalkSeconds }),
	field("billed_seconds", func(c *pb.Call) *float64 { return c.BilledSeconds }),
	field("queue_seconds", func(c *pb.Call) *float64 { return between(c, pb.Status_QUEUED, pb.Status_DIALING) }),
	field("post_dial_seconds", func(c *pb.Call) *float64 { return between(c, pb.Status_DIALING, pb.Status_RINGING) }),
	field("ring_seconds", func(c *pb.Call) *float64 { return between(c, pb.Status_RINGING, pb.Status_IN_PROGRESS) }),
	field("transcribe_seconds", transcribeSeconds),
	field("cost", func(c *pb.Call) *decimal.Decimal {
		if c.Cost == "" {
			return nil
		}
		cost, err := decimal.NewFromString(c.Cost)
		if err != nil {
			return nil // validation lets none through, and one call must never block a shipment
		}
		return &cost
	}),
	column("turns", func(f *call.Fact) uint32 { return f.Turns }),
	column("latencies_ms", func(f *call.Fact) []float32 { return f.Latencies }),
	field("labels", (*pb.Call).GetLabels),
	field("numbers", (*pb.Call).GetNumbers),
}

func each[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// enumName is empty for an unspecified value, as for any other absent text.
func enumName[E ~int32](names map[int32]string, value E) string {
	if value == 0 {
		return ""
	}
	return names[int32(value)]
}

func optionalTime(t *timestamppb.Timestamp) *time.Time {
	if t == nil {
		return nil
	}
	return new(t.AsTime())
}

// between returns the seconds from one status to another, or nil if either is missing or they are out of order.
func between(c *pb.Call, from, to pb.Status) *float64 {
	var start, end *timestamppb.Timestamp
	for _, t := range c.Timeline {
		switch t.Status {
		case from:
			start = t.At
		case to:
			end = t.At
		}
	}
	if start == nil || end == nil || end.AsTime().Before(start.AsTime()) {
		return nil
	}
	return new(float64(end.AsTime().Sub(start.AsTime()).Microseconds()) / 1e6)
}

// transcribeSeconds runs from the hang-up to the first outcome reported at or after it.
func transcribeSeconds(c *pb.Call) *float64 {
	for _, t := range c.Timeline {
		if t.Status > pb.Status_TRANSCRIBING && t.Status != pb.Status_LOST {
			if seconds := between(c, pb.Status_TRANSCRIBING, t.Status); seconds != nil {
				return seconds
			}
		}
	}
	return nil
}
