package call

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ErrCorrupt means that stored bytes are not what this version of callfold writes.
var ErrCorrupt = errors.New("the stored call is damaged, or was written by a later version of callfold")

// A reader takes apart a string without copying it. After a fault it is empty and bad is set.
type reader struct {
	rest string
	bad  bool
}

func (r *reader) take(n uint64) string {
	if n > uint64(len(r.rest)) {
		r.rest, r.bad = "", true
		return ""
	}
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

func (r *reader) byte() byte { return byte(code(r.take(1))) }

func (r *reader) uvarint() uint64 {
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 {
		r.rest, r.bad = "", true
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reader) varint() int64 {
	n := r.uvarint()
	return int64(n>>1) ^ -int64(n&1)
}

func (r *reader) bytes() string { return r.take(r.uvarint()) }

// readGroups folds in encoded groups, and takes values that were left out from columns. It calls
// saw for each stamp and each config hash. The caller runs tidy once it has read all it has.
func (s *State) readGroups(data string, columns *pb.Call, saw func(at stamp, config string)) error {
	r := reader{rest: data}
	var at stamp
	for r.rest != "" {
		at = stamp{at.at + r.varint(), r.byte()}
		if at.at <= 0 || int(at.status) >= statuses {
			return ErrCorrupt
		}
		s.see(at)
		config := ""
		for head := r.byte(); head != 0; head = r.byte() {
			in, e := slot(head&slotMask), entry{cell: cell{stamp: at}}
			if in >= slotLabels {
				e.key = r.bytes()
			}
			if !wellFormed(in, e.key) {
				return ErrCorrupt
			}
			if head&flagInColumn != 0 {
				e.value = columnValue(columns, in, e.key)
			} else {
				e.value = r.bytes()
			}
			if head&flagRoom != 0 {
				e.room = int(min(r.uvarint(), MaxTurnBytes))
			} else if in == slotTurns {
				e.room = len(e.value)
			}
			if in == slotConfig && e.value != "" {
				config = e.value
			}
			s.set(in, e)
		}
		if saw != nil {
			saw(at, config)
		}
	}
	if r.bad {
		return ErrCorrupt
	}
	return nil
}

func wellFormed(in slot, key string) bool {
	switch in {
	case slotTurns:
		return len(key) == 2
	case slotEvents:
		return len(key) > 8
	default:
		return (in > 0 && in < scalarSlots) || (in >= slotLabels && in < slotsEnd)
	}
}

func columnValue(columns *pb.Call, in slot, key string) string {
	switch {
	case columns == nil:
	case in < scalarSlots && textBySlot[in] != nil:
		return *textBySlot[in].Of(columns)
	case in == slotLabels:
		return columns.Labels[key]
	case in == slotConfig:
		return columns.AgentConfigHash
	case in == slotTurns:
		i, found := slices.BinarySearchFunc(columns.Turns, turnIndex(key), func(t *pb.Turn, index uint32) int {
			return cmp.Compare(t.GetIndex(), index)
		})
		if found {
			return string(appendTurn(make([]byte, 0, 512), columns.Turns[i]))
		}
	}
	return ""
}
