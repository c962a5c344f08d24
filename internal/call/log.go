package call

import (
	"encoding/binary"
	"time"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A log is a run of entries, each a 4-byte length, that many bytes of groups, and 8 bytes for when they were received.

// EntryTail is how many bytes at the end of a log entry hold the time it was received.
const EntryTail = 8

func appendEntry(b []byte, received int64, groups func([]byte) []byte) []byte {
	start := len(b)
	b = groups(append(b, 0, 0, 0, 0))
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start-4))
	return binary.BigEndian.AppendUint64(b, uint64(received))
}

// AppendEntry adds the report to a log.
func (r *Report) AppendEntry(log []byte) []byte {
	return appendEntry(log, r.Received.UnixMicro(), r.appendGroup)
}

// A Log is the fold of the reports that wait in the state cache, and when they came.
// Timers run from these times, never from a report's `at`.
type Log struct {
	State State
	// Configs has the hash of a config once for every entry that names it.
	Configs []string

	firstHeard, lastHeard int64
	heard                 [statuses]int64
	// seconded is set for a status that was reported with two different times, and so by two parties.
	seconded [statuses]bool
	lastAt   [statuses]int64
}

// ReadLog folds a log. The result shares the memory of data.
func ReadLog(data string) (*Log, error) {
	l := new(Log)
	for r := (reader{rest: data}); r.rest != ""; {
		if err := l.readEntry(&r); err != nil {
			return nil, err
		}
	}
	l.State.tidy()
	return l, nil
}

// LogOf folds reports of one call that never went through the state cache.
func LogOf(reports ...Report) *Log {
	var data []byte
	for i := range reports {
		data = reports[i].AppendEntry(data)
	}
	l, err := ReadLog(string(data))
	if err != nil {
		panic("call: an accepted report does not read back")
	}
	return l
}

func (l *Log) readEntry(r *reader) error {
	size := r.take(4)
	if r.bad {
		return ErrCorrupt
	}
	groups := r.take(uint64(binary.BigEndian.Uint32([]byte(size))))
	tail := r.take(EntryTail)
	if r.bad {
		return ErrCorrupt
	}
	received := int64(binary.BigEndian.Uint64([]byte(tail)))
	l.firstHeard, l.lastHeard = earliest(l.firstHeard, received), max(l.lastHeard, received)
	return l.State.readGroups(groups, nil, func(at stamp, config string) {
		l.heard[at.status] = earliest(l.heard[at.status], received)
		if last := &l.lastAt[at.status]; at.at != undated {
			l.seconded[at.status] = l.seconded[at.status] || (*last != 0 && *last != at.at)
			*last = at.at
		}
		if config != "" {
			l.Configs = append(l.Configs, config)
		}
	})
}

// Compact returns the shortest log that reads back as this one, timers included.
// It names the config that State.Config returns, once, and no other.
func (l *Log) Compact() []byte {
	s := &l.State
	if s.Empty() {
		return nil
	}
	bare := func(b []byte, received int64, at stamp) []byte {
		return appendEntry(b, received, func(b []byte) []byte { return append(appendStamp(b, at, 0), 0) })
	}
	b := bare(nil, l.firstHeard, stamp{at: s.first})
	for status, at := range s.timeline {
		if at != 0 {
			b = bare(b, l.heard[status], stamp{at, uint8(status)})
		}
	}
	return appendEntry(b, l.lastHeard, func(b []byte) []byte {
		return s.appendGroups(b, func(slot) bool { return false })
	})
}

// LastHeard is when the latest report was received.
func (l *Log) LastHeard() time.Time { return time.UnixMicro(l.lastHeard) }

// awaitsSecond reports whether two parties have reported the call's progress, and only one this outcome.
// A carrier has no part in COMPLETED, which follows the agent's own processing.
func (l *Log) awaitsSecond(outcome pb.Status) bool {
	return (l.seconded[pb.Status_DIALING] || l.seconded[pb.Status_RINGING]) &&
		IsOutcome(outcome) && outcome != pb.Status_COMPLETED && l.heard[outcome] != 0 && !l.seconded[outcome]
}

func (l *Log) heardAt(status pb.Status) time.Time { return time.UnixMicro(l.heard[status]) }
