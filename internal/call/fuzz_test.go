package call_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var fuzzNow = time.Date(2027, 1, 2, 9, 0, 0, 0, time.UTC)

func fuzzSeeds() []*pb.Report {
	return []*pb.Report{
		{CallId: "c", Status: pb.Status_IN_PROGRESS, Agent: "a", AgentConfig: nested(2), Labels: map[string]string{"k": "v"}, Clear: []string{"turns", "labels.x"}},
		{CallId: "c", Turns: []*pb.Turn{{Index: new(uint32(1)), Text: "hi", LatencyMs: new(3.0)}}, Events: []*pb.Event{{Kind: "tool"}}},
		{CallId: "c", Status: pb.Status_COMPLETED, Cost: "1.5", Costs: map[string]string{"llm": "2"}, Currency: "USD", TalkSeconds: new(9.0), Numbers: map[string]float64{"n": -1}},
	}
}

// use does with a state all that a writer would.
func use(r *call.Record) {
	policy := testPolicy()
	policy.Decide(r.Key, r, &call.Log{State: *r.State}, fuzzNow, false)
	call.FactOf(r.Call(), 1, nil)
	r.AppendFold(nil)
}

func FuzzAcceptedReportsReadBack(f *testing.F) {
	for _, m := range fuzzSeeds() {
		wire, _ := m.MarshalVT()
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		m := new(pb.Report)
		if m.UnmarshalVT(wire) != nil {
			return
		}
		r, rejection := call.Accept("acme", m, fuzzNow)
		if rejection != nil {
			return
		}
		record, _ := call.Fold(r.Key, nil, call.LogOf(r))
		stored := &call.Record{Key: r.Key}
		if err := stored.ReadFold(string(record.AppendFold(nil)), record.Call()); err != nil || !proto.Equal(stored.Call(), record.Call()) {
			t.Fatalf("%v came back from its row as %v (%v)", record.Call(), stored, err)
		}
		if _, news := call.Fold(r.Key, stored, call.LogOf(r, r)); news {
			t.Fatalf("a repeat of %v is news", m)
		}
	})
}

func FuzzReadLog(f *testing.F) {
	var log []byte
	for _, m := range fuzzSeeds() {
		r, _ := call.Accept("acme", m, fuzzNow)
		log = r.AppendEntry(log)
		f.Add(string(log))
	}
	f.Fuzz(func(t *testing.T, data string) {
		log, err := call.ReadLog(data)
		if err != nil || log.State.Empty() {
			return
		}
		use(&call.Record{State: &log.State})
		if _, err := call.ReadLog(string(log.Compact())); err != nil {
			t.Fatalf("a log that was read does not read back once compacted: %v", err)
		}
	})
}

func FuzzReadFold(f *testing.F) {
	for _, m := range fuzzSeeds() {
		r, _ := call.Accept("acme", m, fuzzNow)
		record, _ := call.Fold(r.Key, nil, call.LogOf(r))
		f.Add(string(record.AppendFold(nil)))
	}
	columns := &pb.Call{Agent: "a", Turns: fuzzSeeds()[1].Turns}
	f.Fuzz(func(t *testing.T, fold string) {
		r := new(call.Record)
		if r.ReadFold(fold, columns) != nil {
			return
		}
		use(r)
		if err := new(call.Record).ReadFold(string(r.AppendFold(nil)), columns); err != nil {
			t.Fatalf("a row that was read cannot be read once written again: %v", err)
		}
	})
}

func FuzzParseKey(f *testing.F) {
	f.Add(string(call.Key{Tenant: "acme", ID: "c", Attempt: 2}.Append(nil)) + "rest")
	f.Fuzz(func(t *testing.T, s string) {
		if k, rest, ok := call.ParseKey(s); ok && string(k.Append(nil))+rest != s {
			t.Fatalf("%q was read as %v and %q", s, k, rest)
		}
	})
}
