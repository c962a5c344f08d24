package importer

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A draft is what a source says of one call. A time that it does not give is zero.
type draft struct {
	line int
	// sum is a checksum of the source's text.
	sum    uint64
	tenant string
	status pb.Status
	// fields holds all but the status and the times.
	fields *pb.Report
	// reached holds when the call reached each status. If exact is set, that is its whole timeline.
	reached [pb.Status_LOST + 1]time.Time
	exact   bool
	// at is when the call took its status, and updated when its row last changed.
	created, started, ended, updated, at time.Time
}

// An acceptor turns drafts into reports.
type acceptor struct {
	now time.Time
	// step is used again for each status of each call, since a message is large and a step needs two of its fields.
	step pb.Report
}

// reports returns the call as live reports would have told it: those that carry its fields, and a log of its timeline.
func (a *acceptor) reports(d *draft, tenant string) (fields []call.Report, timeline []byte, err error) {
	if d.status == 0 && d.at.IsZero() {
		return nil, nil, errors.New("has no status")
	}
	if d.last().IsZero() && d.updated.IsZero() {
		return nil, nil, errors.New("has no time")
	}
	// The fields' time decides which value wins, and is also the end of a call that was lost.
	fieldsAt := cmp.Or(d.ended, d.last())
	if !d.exact {
		d.infer()
		if fieldsAt = d.last(); call.IsOutcome(d.status) && d.updated.After(fieldsAt) {
			fieldsAt = d.updated
		}
	}
	accept := func(m *pb.Report, at time.Time) call.Report {
		m.CallId, m.Attempt, m.At = d.fields.CallId, d.fields.Attempt, timestamppb.New(at)
		r, rejection := call.Accept(tenant, m, a.now)
		switch {
		case rejection == nil || err != nil:
		case rejection.Field == "at":
			err = fmt.Errorf("the time %s %s", at.Format(time.RFC3339), rejection.Message)
		default:
			err = fmt.Errorf("%s %s", rejection.Field, rejection.Message)
		}
		return r
	}
	for _, part := range split(d.fields) {
		fields = append(fields, accept(part, fieldsAt))
	}
	// An export has a total whenever the parts have a sum.
	fields[0].MixedCosts = d.exact && d.fields.Cost == ""
	timeline = make([]byte, 0, 96)
	d.reached[pb.Status_STATUS_UNSPECIFIED] = d.created
	for status, at := range d.reached[:pb.Status_LOST] {
		if !at.IsZero() {
			a.step.Status = pb.Status(status)
			step := accept(&a.step, at)
			timeline = step.AppendEntry(timeline)
		}
	}
	return fields, timeline, err
}

// last is the latest time at which something happened on the call.
func (d *draft) last() time.Time {
	return latest(latest(d.reached[:]...), d.created, d.started, d.ended, d.at)
}

func latest(times ...time.Time) (last time.Time) {
	for _, t := range times {
		if !t.IsZero() && t.After(last) {
			last = t
		}
	}
	return last
}

// infer completes the timeline from a row's few times.
func (d *draft) infer() {
	if d.status == pb.Status_NO_ANSWER || d.status == pb.Status_BUSY || d.status == pb.Status_CANCELED {
		// Their duration is ring time, which the fold would take for an answer.
		d.fields.TalkSeconds, d.reached[pb.Status_IN_PROGRESS] = nil, time.Time{}
	}
	first := pb.Status_DIALING
	if d.fields.Direction == pb.Direction_INBOUND {
		first = pb.Status_RINGING
	}
	if d.status != pb.Status_QUEUED {
		d.reached[first] = cmp.Or(d.reached[first], d.started)
	}
	at := cmp.Or(d.at, d.last(), d.updated)
	if d.status >= pb.Status_TRANSCRIBING {
		if last := d.last(); !last.IsZero() {
			at = last.Add(time.Duration(min(max(d.fields.GetTalkSeconds(), 0), call.MaxDuration.Seconds()) * float64(time.Second)))
		}
		at = cmp.Or(d.ended, d.at, at)
	}
	d.reached[d.status] = cmp.Or(d.reached[d.status], at)
}

// split cuts up a report that is too large, as a long call's is.
func split(m *pb.Report) []*pb.Report {
	parts := []*pb.Report{m}
	if m.SizeVT() < call.MaxReportBytes-64 {
		return parts
	}
	parts = append(parts, &pb.Report{Transcript: m.Transcript}, &pb.Report{Summary: m.Summary}, &pb.Report{AgentConfig: m.AgentConfig})
	for _, turn := range m.Turns {
		parts = append(parts, &pb.Report{Turns: []*pb.Turn{turn}})
	}
	for _, event := range m.Events {
		parts = append(parts, &pb.Report{Events: []*pb.Event{event}})
	}
	for name, label := range m.Labels {
		parts = append(parts, &pb.Report{Labels: map[string]string{name: label}})
	}
	m.Transcript, m.Summary, m.AgentConfig, m.Turns, m.Events, m.Labels = "", "", nil, nil, nil, nil
	return parts
}
