package call

import (
	"slices"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Policy says when a call is written to PostgreSQL.
type Policy struct {
	// Settle is how long a call that hung up waits for its outcome, so that both cost one write.
	Settle time.Duration
	// Debounce is how long late reports to an ended call are gathered.
	Debounce time.Duration
	// CheckpointAfter is the time from the answer to a call's first checkpoint, and CheckpointEvery
	// the time between later ones.
	CheckpointAfter, CheckpointEvery time.Duration
	// CheckpointOn lists statuses that are written as soon as they are reported.
	CheckpointOn []pb.Status
	Timeouts     Timeouts
}

// Timeouts holds the silence after which a call in each phase is given up.
type Timeouts struct {
	Queued, Ringing, InProgress, Transcribing time.Duration
}

// checkpointBytes is the size of conversation past which checkpoints are spaced out in proportion.
// Each one rewrites the whole row, so at a fixed interval a long call's cost would grow with the square of its length.
const checkpointBytes = 16 << 10

// secondShare is the part of Debounce for which an outcome waits for the other party to report it too.
// An agent and its carrier do so moments apart, and a flush between them would cost a second write.
const secondShare = 20

func (p *Policy) timeout(phase pb.Status, own *float64) time.Duration {
	switch {
	case own != nil && *own > 0:
		return time.Duration(*own * float64(time.Second))
	case phase <= pb.Status_QUEUED:
		return p.Timeouts.Queued
	case phase <= pb.Status_RINGING:
		return p.Timeouts.Ringing
	case phase == pb.Status_IN_PROGRESS:
		return p.Timeouts.InProgress
	default:
		return p.Timeouts.Transcribing
	}
}

// Deadline is when a call that has no outcome times out, unless it is heard from.
func (p *Policy) Deadline(r *Record) time.Time {
	return r.HeardAt.Add(p.timeout(r.State.status(), number(r.State.scalars[slotTimeout].value)))
}

// Wake returns the longest that this report alone lets its call wait before Decide must see it.
// It returns false for a report, such as a turn, that can bring no write forward.
func (p *Policy) Wake(r *Report) (time.Duration, bool) {
	m := r.Msg
	switch {
	case IsOutcome(m.Status) || m.StatusOverride != 0 || m.TimeoutSeconds != nil && *m.TimeoutSeconds == 0 ||
		len(m.Clear) > 0 || slices.Contains(p.CheckpointOn, m.Status):
		return 0, true
	case m.Status == 0 && m.TimeoutSeconds == nil:
		return 0, false
	}
	wait := p.timeout(m.Status, m.TimeoutSeconds)
	switch m.Status {
	case pb.Status_IN_PROGRESS:
		wait = min(wait, p.CheckpointAfter)
	case pb.Status_TRANSCRIBING:
		wait = min(wait, p.Settle)
	}
	return wait, true
}

// A Decision says what to do with one call now.
type Decision struct {
	// Record is the call as it stands, or nil if there is neither row nor report.
	Record *Record
	// Write means that Record must be stored.
	Write bool
	// Wake is when to decide again. It is zero once the call is final and its row holds all there is.
	Wake time.Time
}

// Decide folds a call's log into its stored row, which may be nil. With hurry, a call that has hung up
// or was revised is written without waiting for more reports.
func (p *Policy) Decide(key Key, stored *Record, log *Log, now time.Time, hurry bool) Decision {
	next, news := Fold(key, stored, log)
	if next == nil {
		return Decision{}
	}
	due := p.writeDue(stored, next, log, now, hurry)
	d := Decision{Record: next, Write: news && !due.After(now)}
	if Final(next.Status()) {
		if news && !d.Write {
			d.Wake = due
		}
		return d
	}

	deadline := p.Deadline(next)
	if !deadline.After(now) {
		d.Record = new(*next)
		d.Record.TimedOut, d.Write = true, true
		return d
	}
	switch {
	case news && !d.Write:
	case next.Status() == pb.Status_IN_PROGRESS && (d.Write || !due.After(now)):
		// Turns wake nobody, so a call in progress is looked at whenever a checkpoint could be due.
		due = now.Add(p.checkpointInterval(next.State))
	case next.Ended() && !d.Write && !log.State.Empty():
		// The log holds only repeats, and is kept for their time. A revision appended to it would wake nobody.
		due = now.Add(p.Debounce)
	case next.Status() != pb.Status_IN_PROGRESS:
		due = deadline
	}
	d.Wake = deadline
	if due.Before(deadline) {
		d.Wake = due
	}
	return d
}

// writeDue is when news in the log must be stored.
func (p *Policy) writeDue(stored, next *Record, log *Log, now time.Time, hurry bool) time.Time {
	status, was := next.Status(), pb.Status_STATUS_UNSPECIFIED
	if stored != nil {
		was = stored.Status()
	}
	switch {
	case hurry && (next.Ended() || was >= pb.Status_TRANSCRIBING):
		return now
	case Final(status) && stored == nil && log.awaitsSecond(status):
		return log.heardAt(status).Add(p.Debounce / secondShare)
	case Final(status) && (stored == nil || !Final(stored.State.status())):
		return now
	case was >= pb.Status_TRANSCRIBING:
		return time.UnixMicro(log.firstHeard).Add(p.Debounce)
	case slices.ContainsFunc(p.CheckpointOn, func(s pb.Status) bool {
		return next.State.reached(s) && (stored == nil || !stored.State.reached(s))
	}):
		return now
	case status == pb.Status_TRANSCRIBING:
		return log.heardAt(status).Add(p.Settle)
	case status == pb.Status_IN_PROGRESS && was == status:
		return stored.UpdatedAt.Add(p.checkpointInterval(stored.State))
	case status == pb.Status_IN_PROGRESS:
		return log.heardAt(status).Add(p.CheckpointAfter)
	default:
		return p.Deadline(next)
	}
}

func (p *Policy) checkpointInterval(s *State) time.Duration {
	size := len(s.scalars[slotTranscript].value)
	for _, turn := range s.entries(slotTurns) {
		size += len(turn.value)
	}
	return time.Duration(float64(p.CheckpointEvery) * max(1, float64(size)/checkpointBytes))
}
