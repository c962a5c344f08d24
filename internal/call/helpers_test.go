package call_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) {
	calltest.Seed(500)
	m.Run()
}

var (
	key      = call.Key{Tenant: "t", ID: "c", Attempt: 1}
	received = calltest.Base.Add(time.Hour)
)

func report(seconds float64, fields string) *pb.Report {
	return calltest.Report(key.ID, seconds, fields)
}

func logAt(t rapid.TB, at time.Time, reports ...*pb.Report) *call.Log {
	t.Helper()
	var accepted []call.Report
	for _, m := range reports {
		r, rejection := call.Accept(key.Tenant, proto.CloneOf(m), at)
		if rejection != nil {
			t.Fatalf("rejected: %v", rejection)
		}
		accepted = append(accepted, r)
	}
	return call.LogOf(accepted...)
}

func fold(t rapid.TB, stored *call.Record, reports ...*pb.Report) (*call.Record, bool) {
	t.Helper()
	return call.Fold(key, stored, logAt(t, received, reports...))
}

// throughRow returns the record as it comes back from its row.
func throughRow(t rapid.TB, r *call.Record) *call.Record {
	t.Helper()
	columns := r.Call()
	if !r.Ended() {
		columns.Turns, columns.Transcript = nil, ""
	}
	back := *r
	if err := back.ReadFold(string(r.AppendFold(nil)), columns); err != nil {
		t.Fatal(err)
	}
	return &back
}

// expect checks the fields that want sets, and that those named in absent are not set.
func expect(t *testing.T, got *pb.Call, want string, absent ...protoreflect.Name) {
	t.Helper()
	wanted, picked := new(pb.Call), new(pb.Call)
	if err := protojson.Unmarshal([]byte("{"+want+"}"), wanted); err != nil {
		t.Fatal(err)
	}
	got.ProtoReflect().Range(func(f protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		if wanted.ProtoReflect().Has(f) {
			picked.ProtoReflect().Set(f, v)
		}
		return true
	})
	if diff := cmp.Diff(wanted, picked, protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	for _, name := range absent {
		if got.ProtoReflect().Has(got.ProtoReflect().Descriptor().Fields().ByName(name)) {
			t.Errorf("%s is set in %v", name, got)
		}
	}
}
