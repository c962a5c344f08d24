package call

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A Record is a call as its row holds it.
type Record struct {
	Key   Key
	State *State
	// TimedOut is the verdict that the call went silent. It is not part of the fold: news replaces it.
	TimedOut bool
	// Revision counts the writes of the row, and UpdatedAt is the time of the last.
	Revision  uint32
	UpdatedAt time.Time
	// HeardAt is when the latest report was received.
	HeardAt time.Time
}

// Fold returns the call that a stored row, which may be nil, and a log give together, and whether the
// log brought news. The result keeps the row's revision. It is nil if there is neither row nor report.
func Fold(key Key, stored *Record, log *Log) (next *Record, news bool) {
	switch {
	case log == nil || log.State.Empty():
		return stored, false
	case stored == nil:
		return &Record{Key: key, State: &log.State, HeardAt: log.LastHeard()}, true
	}
	next = new(*stored)
	next.State = stored.State.Merge(&log.State)
	if log.LastHeard().After(next.HeardAt) {
		next.HeardAt = log.LastHeard()
	}
	if news = !next.State.Equal(stored.State); news {
		next.TimedOut = false
	}
	return next, news
}

// Status is the call's status, with the verdict on silence.
func (r *Record) Status() pb.Status {
	status := r.State.status()
	switch {
	case !r.TimedOut || Final(status):
		return status
	case status == pb.Status_TRANSCRIBING && r.State.pickedUp():
		return pb.Status_COMPLETED
	default:
		return pb.Status_LOST
	}
}

// Ended reports whether the line is down: the call has hung up, has an outcome, or was lost.
// Until then its row keeps the turns and the transcript in the fold state, not in their columns,
// so that the change stream carries a conversation once however often it is checkpointed.
func (r *Record) Ended() bool { return r.Status() >= pb.Status_TRANSCRIBING }

// Call returns the call as users see it, less the body of its agent config.
func (r *Record) Call() *pb.Call {
	c := r.State.view(r.Status())
	c.Tenant, c.CallId, c.Attempt, c.Revision = r.Key.Tenant, r.Key.ID, r.Key.Attempt, new(r.Revision)
	if r.Revision > 0 {
		c.UpdatedAt = timestamppb.New(r.UpdatedAt)
	}
	return c
}

// foldVersion is the first byte of the fold state in a row. The second is 1 if the call timed out.
const foldVersion = 1

// AppendFold adds what the row needs, beside its other columns, to go on folding.
func (r *Record) AppendFold(b []byte) []byte {
	b = append(b, foldVersion, 0)
	if r.TimedOut {
		b[len(b)-1] = 1
	}
	ended := r.Ended()
	return r.State.appendGroups(b, func(in slot) bool {
		if in == slotTurns || in == slotTranscript {
			return ended
		}
		return in == slotConfig || in == slotLabels || in < scalarSlots && textBySlot[in] != nil
	})
}

// ReadFold sets State and TimedOut from what AppendFold wrote. columns holds the row's TextFields, its
// config's hash, labels and turns; a caller that only lists calls may leave out the turns and the transcript.
func (r *Record) ReadFold(fold string, columns *pb.Call) error {
	if len(fold) < 3 || fold[0] != foldVersion {
		return ErrCorrupt
	}
	r.State, r.TimedOut = new(State), fold[1] == 1
	if err := r.State.readGroups(fold[2:], columns, nil); err != nil {
		return err
	}
	r.State.tidy()
	return nil
}
