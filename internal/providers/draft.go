package providers

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A draft gathers what one payload says. Adapters set the fields of the report directly, and name
// other instants with mark.
type draft struct {
	*pb.Report
	// at is when the payload was true, or zero if it does not say.
	at    time.Time
	marks []*pb.Report
	opts  Options
	err   error
	// unreadable is a time that was in no known form.
	unreadable scalar
}

// reach notes a status at the given time or, if that is zero, at the payload's own.
func (d *draft) reach(status pb.Status, at time.Time) {
	if at.IsZero() || at.Equal(d.at) {
		d.Status = status
		return
	}
	d.mark(status, at)
}

// mark notes an instant of the call, if the payload gave it.
func (d *draft) mark(status pb.Status, at time.Time) {
	if !at.IsZero() {
		d.marks = append(d.marks, &pb.Report{Status: status, At: timestamppb.New(at)})
	}
}

// began notes when the line was first used.
func (d *draft) began(at time.Time) {
	if d.Direction == pb.Direction_INBOUND {
		d.mark(pb.Status_RINGING, at)
	} else {
		d.mark(pb.Status_DIALING, at)
	}
}

// talked notes the talk time. It makes the call answered, so adapters leave it out for one that was not.
func (d *draft) talked(seconds float64) { d.TalkSeconds = duration(seconds) }

// talkedUntil also works out the answer, for providers that give only the end and the length.
func (d *draft) talkedUntil(seconds float64, end time.Time) {
	if d.talked(seconds); d.TalkSeconds != nil && !end.IsZero() {
		d.mark(pb.Status_IN_PROGRESS, d.believable(end.Add(-span(seconds))))
	}
}

func span(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds*1e6)) * time.Microsecond
}

// status looks up the provider's word. One that is unknown moves the call nowhere.
func (d *draft) status(known map[string]pb.Status, word scalar) pb.Status {
	status, ok := known[word.lower()]
	if !ok && word != "" {
		d.unknown("status", word)
	}
	return status
}

// unknown keeps a word that was not understood as an event of the call, and has it counted.
func (d *draft) unknown(kind string, word scalar) {
	d.event("unknown_"+kind, string(word), time.Time{})
	if d.opts.Unknown != nil {
		d.opts.Unknown(kind)
	}
}

func (d *draft) event(kind, text string, at time.Time) {
	if text != "" && len(d.Events) < call.MaxEntries {
		d.Events = append(d.Events, &pb.Event{Kind: kind, Text: clip(text, call.MaxLabelBytes), At: stamp(at)})
	}
}

// An ending is what a voice platform's reason for the end of a call means.
type ending struct {
	status pb.Status
	// unreached is true if nobody picked up, whatever times the payload holds.
	unreached bool
	machine   bool
}

var (
	endedNormally = ending{status: pb.Status_COMPLETED}
	endedMachine  = ending{status: pb.Status_COMPLETED, machine: true}
	endedCanceled = ending{status: pb.Status_CANCELED}
	endedBroken   = ending{status: pb.Status_FAILED}
	endedBusy     = ending{status: pb.Status_BUSY, unreached: true}
	endedNoAnswer = ending{status: pb.Status_NO_ANSWER, unreached: true}
	endedNoLine   = ending{status: pb.Status_FAILED, unreached: true}
	// endedSomehow says that the line is down and guesses no outcome.
	endedSomehow = ending{status: pb.Status_TRANSCRIBING}
)

// ended notes how a call ended, and the answer and talk time if there can have been any.
func (d *draft) ended(how ending, start, end time.Time, seconds float64) {
	d.reach(how.status, end)
	if how.machine {
		d.AnsweredBy = pb.AnsweredBy_MACHINE
	}
	talked := seconds > 0 || !start.IsZero() && end.After(start)
	if how.unreached || !talked && how.status != pb.Status_COMPLETED {
		d.began(start)
		return
	}
	d.mark(pb.Status_IN_PROGRESS, start)
	d.talked(seconds)
}

func direction(word scalar) pb.Direction {
	switch w := word.lower(); {
	case strings.HasPrefix(w, "in"), w == "trunking-originating":
		return pb.Direction_INBOUND
	case strings.HasPrefix(w, "out"), w == "trunking-terminating":
		return pb.Direction_OUTBOUND
	}
	return pb.Direction_DIRECTION_UNSPECIFIED
}

// answeredBy reads the verdicts of machine detection, which all providers spell much alike.
func answeredBy(word scalar) pb.AnsweredBy {
	switch w := word.lower(); {
	case strings.HasPrefix(w, "human"):
		return pb.AnsweredBy_HUMAN
	case strings.HasPrefix(w, "machine"), strings.HasPrefix(w, "fax"):
		return pb.AnsweredBy_MACHINE
	}
	return pb.AnsweredBy_ANSWERED_BY_UNSPECIFIED
}

// minEpochMillis is in 1973 as milliseconds and in 5138 as seconds, so an epoch time's size tells its unit.
const minEpochMillis = 1e11

var (
	zonedLayouts = []string{time.RFC3339, "Mon, 2 Jan 2006 15:04:05 -0700", "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05-0700"}
	localLayouts = []string{"2006-01-02T15:04:05", time.DateTime, "Mon, 2 Jan 2006 15:04:05"}
)

// utc reads a time from a provider that means UTC when it names no zone.
func (d *draft) utc(s scalar) time.Time { return d.instant(s, time.UTC) }

// local reads a time in the zone of the provider's account.
func (d *draft) local(s scalar) time.Time { return d.instant(s, d.opts.Zone) }

// instant reads a written time or an epoch time. It is zero if absent, a placeholder or unreadable.
func (d *draft) instant(s scalar, zone *time.Location) time.Time {
	if s == "" || s == "null" {
		return time.Time{}
	}
	if ms, ok := s.number(); ok {
		if ms < minEpochMillis {
			ms *= 1000
		}
		return d.believable(time.UnixMicro(int64(math.Round(max(0, min(ms, 1e15)) * 1e3))))
	}
	for _, layout := range zonedLayouts {
		if t, err := time.Parse(layout, string(s)); err == nil {
			return d.believable(t)
		}
	}
	for _, layout := range localLayouts {
		if t, err := time.ParseInLocation(layout, string(s), cmp.Or(zone, time.UTC)); err == nil {
			if zone == nil {
				d.err = fmt.Errorf("the time %q has no zone: %w", s, ErrNeedZone)
			}
			return d.believable(t)
		}
	}
	d.unknown("time", s)
	d.unreadable = s
	return time.Time{}
}

func (d *draft) believable(t time.Time) time.Time {
	if t.Before(call.Earliest) || t.After(d.opts.Now.Add(call.MaxAhead)) {
		return time.Time{}
	}
	return t.UTC()
}

func stamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// reports returns the other instants and then the payload's own report.
func (d *draft) reports() []*pb.Report {
	d.At, d.Undated = stamp(d.at), d.at.IsZero()
	if d.opts.CallID != "" {
		d.ProviderCallId = cmp.Or(d.ProviderCallId, d.CallId)
		d.CallId = d.opts.CallID
	}
	// The provider counts its own redials from 1, on top of the attempt that the caller named.
	attempt := func(own uint32) uint32 { return max(d.opts.Attempt, 1) + max(own, 1) - 1 }
	own := d.Attempt
	reports := append(d.marks, d.Report)
	for _, r := range reports {
		r.CallId, r.Attempt = d.CallId, attempt(cmp.Or(r.Attempt, own))
		if d.opts.HangupOnly && r.Status == pb.Status_COMPLETED {
			r.Status = pb.Status_TRANSCRIBING
		}
	}
	fit(d.Report)
	return reports
}
