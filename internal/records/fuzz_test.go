package records

import (
	"testing"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// The input is compressed here, or hardly any would get past zstd's checksum.
func FuzzDecodeFacts(f *testing.F) {
	seed, err := encodeFacts([]call.Fact{
		{Sign: -1, Line: "+1555", Contact: 7, Turns: 2, Latencies: []float32{640, 0}, Call: &pb.Call{CallId: "c", Cost: "1.5"}},
		{Sign: 1, Call: new(pb.Call)},
	})
	if err != nil {
		f.Fatal(err)
	}
	plain, _ := decompressor.DecodeAll(seed[1:], nil)
	f.Add(plain)
	f.Fuzz(func(t *testing.T, plain []byte) {
		_, _ = decodeFacts(nil, plain)
		facts, err := decodeFacts(nil, compressor.EncodeAll(plain, []byte{batchVersion}))
		if err != nil {
			return
		}
		body, err := encodeFacts(facts)
		if err != nil {
			t.Fatal(err)
		}
		again, err := decodeFacts(nil, body)
		if err != nil || len(again) != len(facts) {
			t.Fatalf("%d facts came back as %d (%v)", len(facts), len(again), err)
		}
		for i, a := range again {
			if b := facts[i]; a.Sign != b.Sign || a.Contact != b.Contact || a.Turns != b.Turns || a.Line != b.Line ||
				len(a.Latencies) != len(b.Latencies) || a.Call.CallId != b.Call.CallId {
				t.Fatalf("%+v came back as %+v", b, a)
			}
		}
	})
}
