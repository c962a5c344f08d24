package demo

import (
	"cmp"
	"math"

	"github.com/shopspring/decimal"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var (
	endReasons = map[pb.Status]string{
		pb.Status_COMPLETED: "agent-hangup", pb.Status_NO_ANSWER: "ring-timeout", pb.Status_BUSY: "user-busy",
		pb.Status_CANCELED: "dialer-canceled", pb.Status_FAILED: "no-route",
	}
	// costPercents add up to 100.
	costPercents = map[string]int64{"telephony": 45, "llm": 25, "tts": 20, "stt": 10}
)

// addDetails gives a report of an outcome what a call's page can show and the load tests have no use for.
func addDetails(r *pb.Report) {
	if !call.IsOutcome(r.Status) {
		return
	}
	reason := endReasons[r.Status]
	switch {
	case r.Status == pb.Status_FAILED:
		r.Events = []*pb.Event{{Kind: "error", Text: "The carrier answered 503 Service Unavailable."}}
	case r.Disposition == "interested":
		r.Events = []*pb.Event{{Kind: "tool", Text: "send_link"}}
	case r.Disposition == "not_interested":
		reason = "user-hangup"
	}
	r.EndReason = cmp.Or(r.EndReason, reason)
	if r.TalkSeconds != nil {
		r.BilledSeconds = new(60 * math.Ceil(*r.TalkSeconds/60))
	}
	if cost, err := decimal.NewFromString(r.Cost); err == nil && r.Status == pb.Status_COMPLETED {
		r.Costs = map[string]string{}
		for part, percent := range costPercents {
			r.Costs[part] = cost.Mul(decimal.New(percent, -2)).String()
		}
	}
}
