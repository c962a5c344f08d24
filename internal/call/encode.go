package call

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// One encoding serves a report, a compacted log and the fold state in a row: a run of groups.
//
//	group = varint(at - previous group's at), status, cell..., 0
//	cell  = slot | flags, [key], [value], [uvarint room]
//
// A key or value is a uvarint length and that many bytes. Only a collection's cells have a key.
const (
	// flagInColumn leaves the value out, because the row has it in a column.
	flagInColumn = 0x40
	flagRoom     = 0x80
	slotMask     = 0x3f
)

func appendStamp(b []byte, s stamp, previous int64) []byte {
	return append(binary.AppendVarint(b, s.at-previous), s.status)
}

func appendBytes[T string | []byte](b []byte, s T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func appendCell[T string | []byte](b []byte, in slot, value T) []byte {
	if len(value) == 0 {
		return b
	}
	return appendBytes(append(b, byte(in)), value)
}

func appendKeyed[K, V string | []byte](b []byte, in slot, key K, value V) []byte {
	return appendBytes(appendBytes(append(b, byte(in)), key), value)
}

func appendCode[T ~int32](b []byte, in slot, value T) []byte {
	if value == 0 {
		return b
	}
	return append(b, byte(in), 1, byte(value))
}

func appendFigure(b []byte, in slot, n *float64) []byte {
	if n == nil {
		return b
	}
	return appendNumber(append(b, byte(in), 8), *n)
}

// appendGroup adds the report as one group or, if it is undated, as one for its time and one for its values.
func (r *Report) appendGroup(b []byte) []byte {
	m, at := r.Msg, r.At.UnixMicro()
	b = appendStamp(b, stamp{at, uint8(m.Status)}, 0)
	if m.Undated && m.StatusOverride == 0 { // an override can end the call, and so needs a real time
		b, at = appendStamp(append(b, 0), stamp{undated, uint8(m.Status)}, at), undated
	}
	for i := range TextFields {
		b = appendCell(b, TextFields[i].slot, *TextFields[i].in(m))
	}
	b = appendCode(b, slotDirection, m.Direction)
	b = appendCode(b, slotAnsweredBy, m.AnsweredBy)
	b = appendCode(b, slotOverride, m.StatusOverride)
	b = appendFigure(b, slotTalk, m.TalkSeconds)
	b = appendFigure(b, slotBilled, m.BilledSeconds)
	b = appendFigure(b, slotTimeout, m.TimeoutSeconds)
	b = appendCell(b, slotCost, m.Cost)
	if m.Void != nil {
		b = append(b, byte(slotVoid), 1, 0)
		if *m.Void {
			b[len(b)-1] = 1
		}
	}
	if r.Config != nil {
		b = appendCell(b, slotConfig, r.Config.Hash)
	}
	for _, name := range m.Clear {
		switch in, key, _ := clearTarget(name); {
		case in >= slotLabels:
			b = appendKeyed(b, in, key, "")
		default:
			b = append(b, byte(in), 0)
		}
	}
	return append(r.appendCollections(b, at), 0)
}

func (r *Report) appendCollections(b []byte, at int64) []byte {
	m, currency := r.Msg, r.Msg.Currency
	if r.MixedCosts {
		currency = unknownCurrency
	}
	var keyBuf [8]byte
	value := make([]byte, 0, 512)
	for key, label := range m.Labels {
		if label != "" {
			b = appendKeyed(b, slotLabels, key, label)
		}
	}
	for key, n := range m.Numbers {
		b = appendKeyed(b, slotNumbers, key, appendNumber(value, n))
	}
	for key, part := range m.Costs {
		if part != "" {
			b = appendKeyed(b, slotCosts, key, part+" "+currency)
		}
	}
	for _, t := range m.Turns {
		b = appendKeyed(b, slotTurns, appendTurnKey(keyBuf[:0], t), appendTurn(value, t))
	}
	for _, e := range m.Events {
		b = appendKeyed(b, slotEvents, appendEventKey(value, e, at), present)
	}
	return b
}

// placed is a cell on its way into a group. Slot 0 stands for the stamp alone.
type placed struct {
	stamp
	in slot
	n  int32 // the entry's place in its collection
}

// appendGroups adds the state, with the values for which inColumn is true left out.
func (s *State) appendGroups(b []byte, inColumn func(slot) bool) []byte {
	cells := append(make([]placed, 0, 96), placed{stamp: stamp{at: s.first}})
	if last := s.lastNeeded(); last != 0 {
		cells = append(cells, placed{stamp: stamp{at: last}})
	}
	for status, at := range s.timeline {
		if at != 0 {
			cells = append(cells, placed{stamp: stamp{at, uint8(status)}})
		}
	}
	for in := range s.scalars {
		if c := &s.scalars[in]; c.at != 0 {
			cells = append(cells, placed{stamp: c.stamp, in: slot(in)})
		}
	}
	for i, list := range s.collections {
		for n := range list {
			cells = append(cells, placed{list[n].stamp, slotLabels + slot(i), int32(n)})
		}
	}
	slices.SortFunc(cells, func(a, b placed) int {
		if order := a.compare(b.stamp); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.in, b.in), cmp.Compare(a.n, b.n))
	})

	b = appendStamp(b, cells[0].stamp, 0)
	for i, p := range cells {
		if i > 0 && p.stamp != cells[i-1].stamp {
			b = appendStamp(append(b, 0), p.stamp, cells[i-1].at)
		}
		if p.in >= slotLabels {
			b = s.entries(p.in)[p.n].append(b, p.in, inColumn(p.in))
		} else if p.in != 0 {
			b = (&entry{cell: s.scalars[p.in]}).append(b, p.in, inColumn(p.in))
		}
	}
	return append(b, 0)
}

func (e *entry) append(b []byte, in slot, inColumn bool) []byte {
	head := len(b)
	b = append(b, byte(in))
	if in >= slotLabels {
		b = appendBytes(b, e.key)
	}
	if inColumn && e.value != "" {
		b[head] |= flagInColumn
	} else {
		b = appendBytes(b, e.value)
	}
	if e.room > len(e.value) {
		b[head] |= flagRoom
		b = binary.AppendUvarint(b, uint64(e.room))
	}
	return b
}
