package metrics

import (
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// funnel lists each step with the calls that got that far, and the metric for the time from the step before.
var funnel = []struct {
	status      pb.Status
	calls, time string
}{
	{pb.Status_QUEUED, allCalls, ""},
	{pb.Status_DIALING, "sum(n_dialed)", "avg_queue_seconds"},
	{pb.Status_RINGING, "sum(n_rang)", "avg_post_dial_seconds"},
	{pb.Status_IN_PROGRESS, answeredCalls, "avg_ring_seconds"},
	{pb.Status_TRANSCRIBING, callsWhere("answered AND status != 'LOST'"), "avg_talk_seconds"},
	{pb.Status_COMPLETED, callsWhere("answered AND status = 'COMPLETED'"), "avg_transcribe_seconds"},
}

const endedPrefix = "ended "

func endings() []string {
	status, _ := lookup("status")
	return status.values
}

// Funnel plans a funnel. FunnelOf reads its one row.
func (a Asker) Funnel(req *pb.FunnelRequest) (*Plan, error) {
	var metrics []*Metric
	for _, step := range funnel {
		metrics = append(metrics, sum(step.status.String(), "count", "", step.calls))
		if step.time != "" {
			metrics = append(metrics, named(step.time, builtin))
		}
	}
	for _, status := range endings() {
		metrics = append(metrics, sum(endedPrefix+status, "count", "", callsWhere("status = "+Quote(status))))
	}
	return a.plan(&pb.QueryRequest{Where: req.Where, Filter: req.Filter, Since: req.Since, Until: req.Until, TimeZone: req.TimeZone}, metrics)
}

// FunnelOf turns the answer to a funnel's plan into steps.
func FunnelOf(answer *pb.QueryResponse) *pb.FunnelResponse {
	res := &pb.FunnelResponse{Source: answer.Source, AsOf: answer.AsOf, LiveCalls: answer.LiveCalls, Outcomes: map[string]float64{}}
	values := answer.Rows[0].Values
	all, previous := values[funnel[0].status.String()].GetNumberValue(), 0.0
	for _, step := range funnel {
		calls := values[step.status.String()].GetNumberValue()
		s := &pb.FunnelStep{Status: step.status, Calls: &calls, OfAll: ratio(calls, all), OfPrevious: ratio(calls, previous)}
		if seconds, ok := values[step.time].GetKind().(*structpb.Value_NumberValue); ok {
			s.AvgSeconds = &seconds.NumberValue
		}
		res.Steps, previous = append(res.Steps, s), calls
	}
	for _, status := range endings() {
		if calls := values[endedPrefix+status].GetNumberValue(); calls > 0 {
			res.Outcomes[status] = calls
		}
	}
	return res
}

func ratio(part, whole float64) *float64 {
	if whole == 0 {
		return nil
	}
	return new(part / whole)
}
