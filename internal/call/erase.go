package call

import (
	"fmt"
	"strings"
)

// Pseudonym is what an erased call shows in place of a person's number. Their contact follows from it
// as from any number, so all their calls still count as one person's.
func Pseudonym(random uint64) string { return fmt.Sprintf("erased:%016x", random) }

// IsPseudonym reports whether a number is one that Pseudonym returns.
func IsPseudonym(number string) bool {
	digits, ok := strings.CutPrefix(number, "erased:")
	return ok && len(digits) == 16 && strings.Trim(digits, "0123456789abcdef") == ""
}

// Contact is the keyed hash under which analytics know a number.
func Contact(number string, secret []byte) uint64 { return contact(number, secret) }

// Involves reports whether the call is from or to a number, spelled as Phone returns it.
func (s *State) Involves(phone string) bool {
	return phone == Phone(s.scalars[slotFrom].value) || phone == Phone(s.scalars[slotTo].value)
}

// Erased reports whether a person was erased from the call.
func (s *State) Erased() bool {
	return s.scalars[slotErasedFrom].value != "" || s.scalars[slotErasedTo].value != ""
}

// Erase returns the call with the pseudonym in place of a number that it involves, and without what
// was said or noted on it. No report that is folded in later brings any of that back.
func (r *Record) Erase(phone, pseudonym string) *Record {
	mark := State{first: r.State.first}
	for number, erased := range erasedSlots {
		if Phone(r.State.scalars[number].value) == phone {
			mark.scalars[erased] = cell{stamp{at: mark.first}, pseudonym}
		}
	}
	next := new(*r)
	next.State = r.State.Merge(&mark)
	return next
}

// erasedSlots maps the slot of each party's number to that of their pseudonym.
var erasedSlots = map[slot]slot{slotFrom: slotErasedFrom, slotTo: slotErasedTo}

// forget drops what an erased call must not hold. It runs after every merge, and what it drops has no
// bearing on what it keeps, so it does not matter when the erasure joins the fold.
func (s *State) forget() {
	for number, erased := range erasedSlots {
		if mark := &s.scalars[erased]; mark.value != "" {
			mark.stamp, s.scalars[number] = stamp{at: s.first}, cell{}
		}
	}
	for _, in := range [...]slot{slotRecording, slotSummary, slotTranscript, slotConfig, slotLabelsCleared} {
		s.scalars[in] = cell{}
	}
	s.collections[slotLabels.place()], s.collections[slotEvents.place()], s.truncated = nil, nil, false
	// Metrics count turns and their latencies, so only the text goes.
	turns := s.entries(slotTurns)
	for i := range turns {
		turns[i].value = withoutText(turns[i].value)
	}
}

func withoutText(turn string) string { return turn[max(strings.IndexByte(turn, 0), 0):] }
