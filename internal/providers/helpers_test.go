package providers_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/providers"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var (
	now   = time.Date(2026, 3, 4, 12, 0, 0, 0, time.UTC)
	india = providers.Options{Zone: time.FixedZone("IST", 19800), Now: now, Live: true}
)

func lookup(t testing.TB, name string) providers.Provider {
	t.Helper()
	p, ok := providers.Lookup(name)
	if !ok {
		t.Fatalf("no provider %q", name)
	}
	return p
}

// life returns the payloads of one answered call.
func life(t testing.TB, provider string) []string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + provider + ".txt")
	if err != nil {
		t.Fatal(err)
	}
	var payloads []string
	for line := range bytes.Lines(data) {
		payloads = append(payloads, string(line))
	}
	return payloads
}

// fold takes payloads through the adapter, validation and the fold, and returns the calls by attempt.
func fold(t *testing.T, provider string, opts providers.Options, payloads ...string) map[uint32]*pb.Call {
	t.Helper()
	reports := map[call.Key][]call.Report{}
	for _, payload := range payloads {
		decoded, err := lookup(t, provider).Decode([]byte(payload), opts)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range decoded {
			r, rejection := call.Accept("acme", m, now)
			if rejection != nil {
				t.Fatalf("a report was rejected: %v", rejection)
			}
			reports[r.Key] = append(reports[r.Key], r)
		}
	}
	calls := map[uint32]*pb.Call{}
	for key, list := range reports {
		record, _ := call.Fold(key, nil, call.LogOf(list...))
		if calls[key.Attempt] != nil {
			t.Fatalf("the payloads made two calls, one of them %v", key)
		}
		calls[key.Attempt] = record.Call()
	}
	return calls
}

func shuffledTwice(payloads []string, seed uint64) []string {
	twice := slices.Concat(payloads, payloads)
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(twice), func(i, j int) { twice[i], twice[j] = twice[j], twice[i] })
	return twice
}
