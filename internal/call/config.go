package call

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"
)

// A Config is an agent's configuration as canonical JSON: keys sorted, no spaces.
type Config struct {
	// Hash is the first 128 bits of the JSON's SHA-256, in hex.
	Hash string
	// Size is the length of the JSON.
	Size   int
	source *structpb.Struct
}

// JSON encodes the config again. Most are never asked for it, since their hash is already stored.
func (c *Config) JSON() []byte {
	b, _ := appendObject(make([]byte, 0, c.Size), c.source, 1) // it has succeeded once
	return b
}

// HashLen is the length of a Config's Hash.
const HashLen = 32

var configBuffers = sync.Pool{New: func() any { return new([]byte) }}

func canonicalConfig(s *structpb.Struct) (*Config, error) {
	buf := configBuffers.Get().(*[]byte)
	defer configBuffers.Put(buf)
	b, err := appendObject((*buf)[:0], s, 1)
	if err != nil {
		return nil, err
	}
	*buf = b
	sum := sha256.Sum256(b)
	return &Config{Hash: hex.EncodeToString(sum[:HashLen/2]), Size: len(b), source: s}, nil
}

var errTooDeep = fmt.Errorf("is nested more than %d deep", MaxJSONDepth)

func appendObject(b []byte, s *structpb.Struct, depth int) (_ []byte, err error) {
	if depth > MaxJSONDepth {
		return nil, errTooDeep
	}
	fields := s.GetFields()
	cleanKeys(fields)
	keys := make([]string, 0, 16)
	for key := range fields {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	b = append(b, '{')
	for i, key := range keys {
		if i > 0 {
			b = append(b, ',')
		}
		if b, err = appendValue(append(AppendJSONString(b, key), ':'), fields[key], depth); err != nil {
			return nil, err
		}
	}
	return append(b, '}'), nil
}

func appendValue(b []byte, v *structpb.Value, depth int) (_ []byte, err error) {
	switch kind := v.GetKind().(type) {
	case *structpb.Value_StringValue:
		return AppendJSONString(b, Clean(kind.StringValue)), nil
	case *structpb.Value_BoolValue:
		return strconv.AppendBool(b, kind.BoolValue), nil
	case *structpb.Value_NumberValue:
		if math.IsNaN(kind.NumberValue) || math.IsInf(kind.NumberValue, 0) {
			return nil, errors.New("holds a number that is not finite")
		}
		return AppendJSONNumber(b, kind.NumberValue), nil
	case *structpb.Value_StructValue:
		return appendObject(b, kind.StructValue, depth+1)
	case *structpb.Value_ListValue:
		if depth >= MaxJSONDepth {
			return nil, errTooDeep
		}
		b = append(b, '[')
		for i, item := range kind.ListValue.GetValues() {
			if i > 0 {
				b = append(b, ',')
			}
			if b, err = appendValue(b, item, depth+1); err != nil {
				return nil, err
			}
		}
		return append(b, ']'), nil
	default:
		return append(b, "null"...), nil
	}
}

// AppendJSONString adds clean text as a JSON string. Most text needs no escapes, and finding that out
// a word at a time is ten times faster than the library, which decodes every rune.
func AppendJSONString(b []byte, s string) []byte {
	start := len(b)
	if b = append(append(b, '"'), s...); !needsEscapes(b[start+1:]) {
		return append(b, '"')
	}
	b, _ = jsontext.AppendQuote(b[:start], s) // it fails only on invalid UTF-8
	return b
}

func needsEscapes(text []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	below := func(word, n uint64) uint64 { return (word - n*ones) &^ word & highs }
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		if below(word, ' ')|below(word^'"'*ones, 1)|below(word^'\\'*ones, 1) != 0 {
			return true
		}
	}
	return slices.ContainsFunc(text, func(c byte) bool { return c < ' ' || c == '"' || c == '\\' })
}

// AppendJSONNumber adds a finite number in its shortest form.
func AppendJSONNumber(b []byte, n float64) []byte {
	if n == math.Trunc(n) && math.Abs(n) < 1e15 {
		return strconv.AppendInt(b, int64(n), 10)
	}
	return strconv.AppendFloat(b, n, 'g', -1, 64)
}
