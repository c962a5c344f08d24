package call

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A stamp orders reports: by `at` in microseconds, and then by the further status.
type stamp struct {
	at     int64
	status uint8
}

// undated stands for `at` in the stamp of values whose time is unknown. It loses to every real time,
// and is no instant of the call.
const undated = 1

func (a stamp) compare(b stamp) int {
	return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.status, b.status))
}

// A cell is one value and the stamp of the report that set it. An empty value with a stamp was cleared.
type cell struct {
	stamp
	value string
}

// An entry is a cell in a collection.
type entry struct {
	cell
	key string
	// room is the size of the largest value that a turn ever had. Limits count it in place of the
	// present size: since it only grows, what was once left out stays out, in whatever order reports come.
	room int
}

const statuses = int(pb.Status_FAILED) + 1

// State is the fold of some reports. Folding is commutative, associative and idempotent, because every
// part of it is a minimum or a maximum. The zero State holds no reports.
type State struct {
	// first and last are the earliest and latest `at`; timeline is the earliest of each status, or 0.
	first, last int64
	timeline    [statuses]int64
	scalars     [scalarSlots]cell
	// Each collection is in order of key, and within its limits, once tidy has run.
	collections [collections][]entry
	truncated   bool
}

// Empty reports whether no report was folded in.
func (s *State) Empty() bool { return s.first == 0 }

func (s *State) see(at stamp) {
	if at.at == undated {
		return
	}
	s.first = earliest(s.first, at.at)
	s.last = max(s.last, at.at)
	if at.status != 0 {
		s.timeline[at.status] = earliest(s.timeline[at.status], at.at)
	}
}

// earliest is min for times in which 0 means never.
func earliest(a, b int64) int64 {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

func (s *State) set(in slot, e entry) {
	if in >= slotLabels {
		s.collections[in.place()] = append(s.collections[in.place()], e)
	} else if beats(in, e.cell, s.scalars[in]) {
		s.scalars[in] = e.cell
	}
}

func (s *State) entries(in slot) []entry { return s.collections[in.place()] }

// beats reports whether a wins over b: by stamp, and then by the greater value.
func beats(in slot, a, b cell) bool {
	order := a.compare(b.stamp)
	if in == slotErasedFrom || in == slotErasedTo {
		order = 0 // an erasure has no time
	} else if order == 0 && in == slotTurns {
		// The text decides last, so that erasing it does not change which turn wins.
		order = strings.Compare(withoutText(a.value), withoutText(b.value))
	}
	if order == 0 && (in == slotCost || in == slotCosts) && a.value != "" && b.value != "" {
		order = amount(a.value).Cmp(amount(b.value))
	}
	if order == 0 {
		return a.value > b.value
	}
	return order > 0
}

// amount reads a cost's value, which for a part is followed by a space and its currency.
func amount(value string) decimal.Decimal {
	digits, _, _ := strings.Cut(value, " ")
	d, _ := decimal.NewFromString(digits) // Accept checked it
	return d
}

// Merge returns the fold of both states' reports, and changes neither.
func (s *State) Merge(other *State) *State {
	m := *s
	m.first, m.last = earliest(s.first, other.first), max(s.last, other.last)
	for status, at := range other.timeline {
		m.timeline[status] = earliest(m.timeline[status], at)
	}
	for in, c := range other.scalars {
		m.set(slot(in), entry{cell: c})
	}
	for i := range m.collections {
		m.collections[i] = slices.Concat(s.collections[i], other.collections[i])
	}
	m.tidy()
	return &m
}

// Equal reports whether two states are the same call, down to the time at which each value won.
func (s *State) Equal(other *State) bool {
	if s.first != other.first || s.timeline != other.timeline || s.scalars != other.scalars || s.lastNeeded() != other.lastNeeded() {
		return false
	}
	for i := range s.collections {
		if !slices.Equal(s.collections[i], other.collections[i]) {
			return false
		}
	}
	return true
}

// lastNeeded is the latest `at`, while a timeout could still end the call at it. After a hang-up
// it is dropped, so that a report with nothing else to say is no reason to write the row again.
func (s *State) lastNeeded() int64 {
	if s.hangUp() != 0 {
		return 0
	}
	return s.last
}

// collectionRules is in the order of the slots.
var collectionRules = [collections]struct {
	cleared          slot
	maxKeys, maxSize int
}{
	{slotLabelsCleared, MaxEntries, math.MaxInt},
	{slotNumbersCleared, MaxEntries, math.MaxInt},
	{slotCostsCleared, MaxEntries, math.MaxInt},
	{slotTurnsCleared, MaxTurns, MaxTurnBytes},
	{0, MaxEntries, MaxEventBytes},
}

// tidy leaves one entry for each key, applies erasure and clears, and enforces the limits.
func (s *State) tidy() {
	if s.Erased() {
		s.forget()
	}
	for i, list := range s.collections {
		in, rule := slotLabels+slot(i), collectionRules[i]
		list = winners(in, list)
		cleared, size := s.scalars[rule.cleared].stamp, 0
		for n := range list {
			e := &list[n]
			if e.compare(cleared) < 0 {
				e.cell = cell{stamp: cleared}
			}
			if in == slotEvents {
				e.stamp = stamp{at: s.first} // an event is all key, so repeating it later is no news
			}
			if size += len(e.key) + e.room; n >= rule.maxKeys || size > rule.maxSize {
				// The first key past the limit stays, with no value, to keep every later key out.
				e.cell = cell{stamp: stamp{at: s.first}}
				list, s.truncated = list[:n+1], true
				break
			}
		}
		s.collections[i] = list
	}
}

func winners(in slot, list []entry) []entry {
	slices.SortFunc(list, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	kept := list[:0]
	for _, e := range list {
		if len(kept) == 0 || kept[len(kept)-1].key != e.key {
			kept = append(kept, e)
			continue
		}
		held := &kept[len(kept)-1]
		held.room = max(held.room, e.room)
		if beats(in, e.cell, held.cell) {
			held.cell = e.cell
		}
	}
	return kept
}
