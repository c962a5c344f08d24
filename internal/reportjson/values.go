package reportjson

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func (t *transcoder) string(number protowire.Number) *fault {
	text, err := t.text("a string")
	if err != nil {
		return err
	}
	t.appendBytes(number, text)
	return t.checkSize()
}

// number reads a number, which the JSON mapping allows in quotes too.
func (t *transcoder) number() (float64, *fault) {
	text, _, err := t.scalar("a number")
	if err != nil {
		return 0, err
	}
	return finite(text)
}

func finite(text []byte) (float64, *fault) {
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, faultf("%.32q is not a finite number", text)
	}
	return value, nil
}

func (t *transcoder) double(number protowire.Number) *fault {
	value, err := t.number()
	t.appendDouble(number, value)
	return err
}

func (t *transcoder) appendDouble(number protowire.Number, value float64) {
	t.wire = protowire.AppendFixed64(protowire.AppendTag(t.wire, number, protowire.Fixed64Type), math.Float64bits(value))
}

func (t *transcoder) uint32(number protowire.Number) *fault {
	value, err := t.number()
	if err != nil {
		return err
	}
	if value < 0 || value > math.MaxUint32 || value != math.Trunc(value) {
		return faultf("must be a whole number from 0 to %d, not %v", uint32(math.MaxUint32), value)
	}
	t.appendVarint(number, uint64(value))
	return nil
}

func (t *transcoder) bool(number protowire.Number) *fault {
	kind := t.dec.PeekKind()
	if err := t.skipToken(); err != nil {
		return err
	}
	if kind != 't' && kind != 'f' {
		return wrongKind("true or false", kind)
	}
	t.appendVarint(number, protowire.EncodeBool(kind == 't'))
	return nil
}

func enumReader(number protowire.Number, enum protoreflect.EnumDescriptor) reader {
	values := map[string]uint64{}
	var choices []string
	for i := range enum.Values().Len() {
		v := enum.Values().Get(i)
		name := string(v.Name())
		values[name], values[strconv.Itoa(int(v.Number()))] = uint64(v.Number()), uint64(v.Number())
		if v.Number() != 0 && name != pb.Status_LOST.String() {
			choices = append(choices, name)
		}
	}
	want := "one of " + strings.Join(choices, ", ")
	return func(t *transcoder) *fault {
		text, _, err := t.scalar(want)
		if err != nil {
			return err
		}
		value, known := values[string(text)]
		if !known {
			return faultf("unknown value %.64q; use %s", text, want)
		}
		t.appendVarint(number, value)
		return nil
	}
}

func (t *transcoder) timestamp() *fault {
	const want = "an RFC 3339 time with a zone, such as 2027-01-02T09:00:00Z"
	text, err := t.text(want)
	if err != nil {
		return err
	}
	var at time.Time
	if at.UnmarshalText(text) != nil {
		// Python's str(datetime) writes a space for the T, and strftime's %z leaves out the zone's colon.
		spelt := strings.Replace(string(text), " ", "T", 1)
		var unread error
		if at.UnmarshalText([]byte(spelt)) != nil {
			at, unread = time.Parse("2006-01-02T15:04:05-0700", spelt)
		}
		if unread != nil {
			return faultf("%.64q is not %s", text, want)
		}
	}
	t.appendVarint(1, uint64(at.Unix()))
	t.appendVarint(2, uint64(at.Nanosecond()))
	return nil
}

// The field numbers of google.protobuf.Value. Struct and ListValue have one field each, number 1.
const (
	nullValue protowire.Number = iota + 1
	numberValue
	stringValue
	boolValue
	structValue
	listValue
)

// configObject writes the fields of a google.protobuf.Struct.
func (t *transcoder) configObject(depth int) *fault {
	return t.object(func(key []byte) *fault {
		return t.entry(1, key, func(t *transcoder) *fault { return t.configValue(2, depth) })
	})
}

// configValue writes a google.protobuf.Value that sits in a container at the given depth.
func (t *transcoder) configValue(number protowire.Number, depth int) (err *fault) {
	kind := t.dec.PeekKind()
	if (kind == '{' || kind == '[') && depth == call.MaxJSONDepth {
		return faultf("is nested more than %d deep", call.MaxJSONDepth)
	}
	start := t.begin(number)
	switch kind {
	case '{':
		err = t.nested(structValue, func(t *transcoder) *fault { return t.configObject(depth + 1) })
	case '[':
		err = t.nested(listValue, func(t *transcoder) *fault {
			return t.list(func(int) *fault { return t.configValue(1, depth+1) })
		})
	case '"':
		err = t.string(stringValue)
	case '0':
		err = t.configNumber()
	case 't', 'f':
		err = t.bool(boolValue)
	default:
		err = t.skipToken()
		t.appendVarint(nullValue, 0)
	}
	if err != nil {
		return err
	}
	return t.end(start)
}

func (t *transcoder) configNumber() *fault {
	text, _, err := t.scalar("a number")
	if err != nil {
		return err
	}
	if !bytes.ContainsAny(text, ".eE") {
		// Past 2^53 a double no longer holds every integer.
		if n, err := strconv.ParseInt(string(text), 10, 64); err != nil || n > 1<<53 || n < -1<<53 {
			t.appendBytes(stringValue, text)
			return nil //nolint:nilerr // the error only says that it is too large for an int64
		}
	}
	value, err := finite(text)
	t.appendDouble(numberValue, value)
	return err
}
