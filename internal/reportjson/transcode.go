package reportjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A transcoder rewrites JSON as protobuf, which the generated code then reads. Working from the
// descriptor, it lists no field of a report, and it pays for no reflection on each value.
type transcoder struct {
	input bytes.Buffer
	dec   jsontext.Decoder
	wire  []byte
}

// A field is how one field of a message is read.
type field struct {
	name string
	bit  uint64 // its own bit among the message's fields, to find repeats
	read reader
}

// A reader takes the next JSON value and appends it to the wire.
type reader func(*transcoder) *fault

var (
	readReport = members((*pb.Report)(nil).ProtoReflect().Descriptor())
	// Repeated fields are found by their bits. In maps, the last of two equal keys wins.
	jsonOptions = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}
)

func (t *transcoder) report(data []byte) (*pb.Report, *pb.Rejection) {
	// The decoder reads a bytes.Buffer in place.
	t.input = *bytes.NewBuffer(data)
	t.dec.Reset(&t.input, jsonOptions...)
	t.wire = t.wire[:0]
	f := readReport(t)
	if f == nil {
		if _, err := t.dec.ReadToken(); !errors.Is(err, io.EOF) {
			f = faultf("invalid JSON: more text follows the report")
		}
	}
	report := new(pb.Report)
	if f == nil {
		if err := report.UnmarshalVT(t.wire); err != nil {
			f = faultf("%v", err)
		}
	}
	if f == nil {
		return report, nil
	}
	if f.path == "" {
		f.path = "report"
	}
	return nil, &pb.Rejection{Field: f.path, Message: strings.ToValidUTF8(f.message, "\ufffd")}
}

// members returns a reader for the fields of a message.
func members(message protoreflect.MessageDescriptor) reader {
	fields := map[string]field{}
	for i := range message.Fields().Len() {
		fd := message.Fields().Get(i)
		f := field{name: string(fd.Name()), bit: 1 << i, read: fieldReader(fd)}
		fields[f.name], fields[fd.JSONName()] = f, f
	}
	return func(t *transcoder) *fault {
		var seen uint64
		return t.object(func(name []byte) *fault {
			f, known := fields[string(name)]
			switch {
			case !known:
				return faultf("unknown field").inKey(name)
			case seen&f.bit != 0:
				return faultf("is given twice").in(f.name)
			}
			seen |= f.bit
			if err := t.unlessNull(f.read); err != nil {
				return err.in(f.name)
			}
			return nil
		})
	}
}

func fieldReader(fd protoreflect.FieldDescriptor) reader {
	number := fd.Number()
	switch {
	case fd.IsMap():
		read := valueReader(fd.MapValue())
		return func(t *transcoder) *fault {
			return t.object(func(key []byte) *fault {
				if err := t.unlessNull(func(t *transcoder) *fault { return t.entry(number, key, read) }); err != nil {
					return err.inKey(key)
				}
				return nil
			})
		}
	case fd.IsList():
		read := valueReader(fd)
		return func(t *transcoder) *fault {
			return t.list(func(i int) *fault {
				if err := read(t); err != nil {
					return err.in(fmt.Sprintf("[%d]", i))
				}
				return nil
			})
		}
	}
	return valueReader(fd)
}

func valueReader(fd protoreflect.FieldDescriptor) reader {
	number := fd.Number()
	switch fd.Kind() {
	case protoreflect.StringKind:
		return func(t *transcoder) *fault { return t.string(number) }
	case protoreflect.DoubleKind:
		return func(t *transcoder) *fault { return t.double(number) }
	case protoreflect.Uint32Kind:
		return func(t *transcoder) *fault { return t.uint32(number) }
	case protoreflect.BoolKind:
		return func(t *transcoder) *fault { return t.bool(number) }
	case protoreflect.EnumKind:
		return enumReader(number, fd.Enum())
	case protoreflect.MessageKind:
		var read reader
		switch fd.Message().FullName() {
		case "google.protobuf.Timestamp":
			read = (*transcoder).timestamp
		case "google.protobuf.Struct":
			read = func(t *transcoder) *fault { return t.configObject(1) }
		default:
			read = members(fd.Message())
		}
		return func(t *transcoder) *fault { return t.nested(number, read) }
	default:
		panic("reportjson: no reader for " + fd.FullName())
	}
}

// object calls member for each name, with the decoder at its value.
func (t *transcoder) object(member func(name []byte) *fault) *fault {
	if err := t.open('{', "an object"); err != nil {
		return err
	}
	for t.dec.PeekKind() != '}' {
		name, err := t.text("a name")
		if err != nil {
			return err
		}
		if err := member(name); err != nil {
			return err
		}
	}
	return t.skipToken()
}

func (t *transcoder) list(item func(i int) *fault) *fault {
	if err := t.open('[', "a list"); err != nil {
		return err
	}
	for i := 0; t.dec.PeekKind() != ']'; i++ {
		if err := item(i); err != nil {
			return err
		}
	}
	return t.skipToken()
}

func (t *transcoder) open(kind jsontext.Kind, want string) *fault {
	token, err := t.dec.ReadToken()
	if err != nil {
		return syntaxFault(err)
	}
	if token.Kind() != kind {
		return wrongKind(want, token.Kind())
	}
	return nil
}

func (t *transcoder) skipToken() *fault {
	if _, err := t.dec.ReadToken(); err != nil {
		return syntaxFault(err)
	}
	return nil
}

// unlessNull treats null as absent.
func (t *transcoder) unlessNull(read reader) *fault {
	if t.dec.PeekKind() == 'n' {
		return t.skipToken()
	}
	return read(t)
}

// scalar returns the next string or number, without quotes or escapes, and with its text repaired.
// The result outlives later reads: the decoder neither moves nor changes a bytes.Buffer.
func (t *transcoder) scalar(want string) ([]byte, jsontext.Kind, *fault) {
	kind := t.dec.PeekKind()
	if kind != '"' && kind != '0' {
		if err := t.skipToken(); err != nil {
			return nil, kind, err
		}
		return nil, kind, wrongKind(want, kind)
	}
	raw, err := t.dec.ReadValue()
	if err != nil {
		return nil, kind, syntaxFault(err)
	}
	if kind == '0' {
		return raw, kind, nil
	}
	if inner := raw[1 : len(raw)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return inner, kind, nil
	}
	// The syntax is already checked, so the only error left says that U+FFFD was put in.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	return text, kind, nil
}

func (t *transcoder) text(want string) ([]byte, *fault) {
	text, kind, err := t.scalar(want)
	if err == nil && kind != '"' {
		return nil, wrongKind(want, kind)
	}
	return text, err
}

// entry appends one entry of a map. read must write field 2.
func (t *transcoder) entry(number protowire.Number, key []byte, read reader) *fault {
	start := t.begin(number)
	t.appendBytes(1, key)
	if err := read(t); err != nil {
		return err
	}
	return t.end(start)
}

// nested appends what read writes as a message.
func (t *transcoder) nested(number protowire.Number, read reader) *fault {
	start := t.begin(number)
	if err := read(t); err != nil {
		return err
	}
	return t.end(start)
}

// begin leaves one byte for a length that end fills in, and widens if it must.
func (t *transcoder) begin(number protowire.Number) (start int) {
	t.wire = append(protowire.AppendTag(t.wire, number, protowire.BytesType), 0)
	return len(t.wire)
}

func (t *transcoder) end(start int) *fault {
	var buf [binary.MaxVarintLen64]byte
	length := protowire.AppendVarint(buf[:0], uint64(len(t.wire)-start))
	t.wire = slices.Replace(t.wire, start-1, start, length...)
	return t.checkSize()
}

// checkSize measures protobuf, so that escapes and indentation do not count against a report,
// and the limit is the same on every way in.
func (t *transcoder) checkSize() *fault {
	if len(t.wire) > call.MaxReportBytes {
		return faultf("makes the report larger than the limit of %d MiB", call.MaxReportBytes>>20)
	}
	return nil
}

func (t *transcoder) appendBytes(number protowire.Number, value []byte) {
	t.wire = protowire.AppendBytes(protowire.AppendTag(t.wire, number, protowire.BytesType), value)
}

func (t *transcoder) appendVarint(number protowire.Number, value uint64) {
	t.wire = protowire.AppendVarint(protowire.AppendTag(t.wire, number, protowire.VarintType), value)
}
