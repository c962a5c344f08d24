package records

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// An outbox batch is a version byte and, compressed with zstd, two length-prefixed parts for each fact:
// its sign, contact, turns, line and latencies; and its call as protobuf.
const batchVersion = 1

// Without a stream to attach to, and with fixed options, these cannot fail.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
	decompressor, _ = zstd.NewReader(nil)
)

var errBadBatch = errors.New("an outbox batch is damaged, or was written by a later version of callfold")

// factHead is the size of a fact's sign, contact and turns.
const factHead = 1 + 8 + 4

func encodeFacts(facts []call.Fact) ([]byte, error) {
	b := make([]byte, 0, 512*len(facts))
	var extras []byte
	for _, f := range facts {
		extras = binary.BigEndian.AppendUint64(append(extras[:0], byte(f.Sign)), f.Contact)
		extras = protowire.AppendString(binary.BigEndian.AppendUint32(extras, f.Turns), f.Line)
		for _, ms := range f.Latencies {
			extras = binary.BigEndian.AppendUint32(extras, math.Float32bits(ms))
		}
		size := f.Call.SizeVT()
		b = protowire.AppendVarint(protowire.AppendBytes(b, extras), uint64(size))
		b = slices.Grow(b, size)[:len(b)+size]
		if _, err := f.Call.MarshalToSizedBufferVT(b[len(b)-size:]); err != nil {
			return nil, fmt.Errorf("encoding a fact: %w", err)
		}
	}
	return compressor.EncodeAll(b, []byte{batchVersion}), nil
}

func decodeFacts(facts []call.Fact, body []byte) ([]call.Fact, error) {
	if len(body) == 0 || body[0] != batchVersion {
		return nil, errBadBatch
	}
	b, err := decompressor.DecodeAll(body[1:], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadBatch, err)
	}
	for len(b) > 0 {
		extras, n := protowire.ConsumeBytes(b)
		if len(extras) < factHead {
			return nil, errBadBatch
		}
		message, m := protowire.ConsumeBytes(b[n:])
		line, l := protowire.ConsumeString(extras[factHead:])
		f := call.Fact{
			Sign: int8(extras[0]), Contact: binary.BigEndian.Uint64(extras[1:]), Turns: binary.BigEndian.Uint32(extras[9:]),
			Line: line, Call: new(pb.Call),
		}
		if m < 0 || l < 0 || f.Call.UnmarshalVT(message) != nil {
			return nil, errBadBatch
		}
		latencies := extras[factHead+l:]
		f.Latencies = slices.Grow(f.Latencies, len(latencies)/4)
		for ; len(latencies) >= 4; latencies = latencies[4:] {
			f.Latencies = append(f.Latencies, math.Float32frombits(binary.BigEndian.Uint32(latencies)))
		}
		facts, b = append(facts, f), b[n+m:]
	}
	return facts, nil
}
