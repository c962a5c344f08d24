package call

import (
	"encoding/binary"
	"math"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// This file says how typed values are spelled as the bytes of a cell. Greater values have greater bytes.

const (
	signBit = 1 << 63
	// present is the value of a cell that only needs to exist.
	present = "\x01"
)

func appendNumber(b []byte, n float64) []byte {
	if n < 0 {
		return binary.BigEndian.AppendUint64(b, ^math.Float64bits(n))
	}
	return binary.BigEndian.AppendUint64(b, math.Float64bits(n)|signBit)
}

func number(value string) *float64 {
	if len(value) < 8 {
		return nil
	}
	bits := binary.BigEndian.Uint64([]byte(value[:8]))
	if bits&signBit == 0 {
		return new(math.Float64frombits(^bits))
	}
	return new(math.Float64frombits(bits &^ signBit))
}

// code reads a one-byte value; an unset one is 0.
func code(value string) int32 {
	if value == "" {
		return 0
	}
	return int32(value[0])
}

func micros(t *timestamppb.Timestamp) int64 { return t.GetSeconds()*1e6 + int64(t.GetNanos()/1000) }

// timestamp returns nil for 0, which means never.
func timestamp(us int64) *timestamppb.Timestamp {
	if us == 0 {
		return nil
	}
	return &timestamppb.Timestamp{Seconds: us / 1e6, Nanos: int32(us%1e6) * 1000}
}

func appendTurnKey(b []byte, t *pb.Turn) []byte {
	return binary.BigEndian.AppendUint16(b, uint16(t.GetIndex()))
}

func turnIndex(key string) uint32 { return uint32(binary.BigEndian.Uint16([]byte(key))) }

// A turn is its text, NUL, its role, NUL, a byte that says which of its figures follow, and those figures.
func appendTurn(b []byte, t *pb.Turn) []byte {
	b = append(append(b, t.Text...), 0)
	b = append(append(b, t.Role...), 0, 0)
	has := len(b) - 1
	for i, ms := range [...]*float64{t.LatencyMs, t.SttMs, t.LlmMs, t.TtsMs} {
		if ms != nil {
			b[has] |= 1 << i
			b = appendNumber(b, *ms)
		}
	}
	if t.At != nil {
		b = binary.BigEndian.AppendUint64(b, uint64(micros(t.At)))
	}
	return b
}

func readTurn(t *pb.Turn, e *entry) {
	t.Index = new(turnIndex(e.key))
	var rest string
	t.Text, rest, _ = strings.Cut(e.value, "\x00")
	t.Role, rest, _ = strings.Cut(rest, "\x00")
	has := code(rest)
	rest = rest[min(1, len(rest)):]
	for i, ms := range [...]**float64{&t.LatencyMs, &t.SttMs, &t.LlmMs, &t.TtsMs} {
		if has&(1<<i) != 0 && len(rest) >= 8 {
			*ms, rest = number(rest), rest[8:]
		}
	}
	if len(rest) == 8 {
		t.At = timestamp(int64(binary.BigEndian.Uint64([]byte(rest))))
	}
}

// An event's key is its time, its kind, NUL and its text.
func appendEventKey(b []byte, e *pb.Event, reportAt int64) []byte {
	if e.At != nil {
		reportAt = micros(e.At)
	}
	b = binary.BigEndian.AppendUint64(b, uint64(reportAt))
	return append(append(append(b, e.Kind...), 0), e.Text...)
}

// datedEventKey returns the key with the given time, if its own is unknown.
func datedEventKey(key string, at int64) string {
	if binary.BigEndian.Uint64([]byte(key[:8])) != undated {
		return key
	}
	return string(binary.BigEndian.AppendUint64(nil, uint64(at))) + key[8:]
}

func readEvent(key string) *pb.Event {
	kind, text, _ := strings.Cut(key[8:], "\x00")
	return &pb.Event{At: timestamp(int64(binary.BigEndian.Uint64([]byte(key[:8])))), Kind: kind, Text: text}
}
