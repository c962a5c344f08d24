package call_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func nested(depth int) *structpb.Struct {
	s := &structpb.Struct{Fields: map[string]*structpb.Value{"k": structpb.NewBoolValue(true)}}
	for range depth - 1 {
		s = &structpb.Struct{Fields: map[string]*structpb.Value{"k": structpb.NewStructValue(s)}}
	}
	return s
}

func TestARejectionNamesTheField(t *testing.T) {
	long := strings.Repeat("x", call.MaxIDBytes+1)
	for _, c := range []struct {
		field string
		spoil func(*pb.Report)
	}{
		{"call_id", func(r *pb.Report) { r.CallId = "" }},
		{"call_id", func(r *pb.Report) { r.CallId = "a\x00" }},
		{"call_id", func(r *pb.Report) { r.CallId = "a\xff" }},
		{"call_id", func(r *pb.Report) { r.CallId = long }},
		{"attempt", func(r *pb.Report) { r.Attempt = math.MaxUint32 }},
		{"at", func(r *pb.Report) { r.At = timestamppb.New(call.Earliest.Add(-time.Second)) }},
		{"at", func(r *pb.Report) { r.At = timestamppb.New(received.Add(25 * time.Hour)) }},
		{"at", func(r *pb.Report) { r.At.Nanos = -1 }},
		{"status", func(r *pb.Report) { r.Status = pb.Status_LOST }},
		{"status", func(r *pb.Report) { r.Status = 99 }},
		{"status_override", func(r *pb.Report) { r.StatusOverride = pb.Status_RINGING }},
		{"direction", func(r *pb.Report) { r.Direction = 7 }},
		{"campaign", func(r *pb.Report) { r.Campaign = long }},
		{"talk_seconds", func(r *pb.Report) { r.TalkSeconds = new(-1.0) }},
		{"billed_seconds", func(r *pb.Report) { r.BilledSeconds = new(31 * 86400.0) }},
		{"timeout_seconds", func(r *pb.Report) { r.TimeoutSeconds = new(math.NaN()) }},
		{"cost", func(r *pb.Report) { r.Cost = "1,5" }},
		{"cost", func(r *pb.Report) { r.Cost = "-1e12" }},
		{"cost", func(r *pb.Report) { r.Cost = "1e999999999" }},
		{"costs.llm", func(r *pb.Report) { r.Costs = map[string]string{"llm": "NaN"} }},
		{"currency", func(r *pb.Report) { r.Currency = "$" }},
		{"numbers.n", func(r *pb.Report) { r.Numbers = map[string]float64{"n": math.Inf(1)} }},
		{"labels", func(r *pb.Report) { r.Labels = map[string]string{"": "x"} }},
		{"turns[1].index", func(r *pb.Report) { r.Turns = []*pb.Turn{{}, {Index: new(uint32(call.MaxTurns))}} }},
		{"turns[1].index", func(r *pb.Report) { r.Turns = []*pb.Turn{{Text: "a"}, {Text: "b"}} }},
		{"turns[0].latency_ms", func(r *pb.Report) { r.Turns = []*pb.Turn{{LatencyMs: new(-1.0)}} }},
		{"clear[0]", func(r *pb.Report) { r.Clear = []string{"status"} }},
		{"agent_config", func(r *pb.Report) { r.AgentConfig = nested(call.MaxJSONDepth + 1) }},
		{"report", func(r *pb.Report) { r.Transcript = strings.Repeat("x", call.MaxReportBytes) }},
		{"report", func(r *pb.Report) { r.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 1}) }},
	} {
		r := report(0, "")
		c.spoil(r)
		if _, rejection := call.Accept("t", r, received); rejection.GetField() != c.field || rejection.Message == "" {
			t.Errorf("want %s rejected, got %v", c.field, rejection)
		}
	}
}

func TestBrokenTextIsRepaired(t *testing.T) {
	const broken, repaired = "a\x00b\xff", "a\uFFFDb\uFFFD"
	r := report(0, `"cost":"0.30000000000000004"`)
	r.Transcript, r.Labels = broken, map[string]string{broken: broken}
	r.Turns, r.Events = []*pb.Turn{{Text: broken, Role: broken}}, []*pb.Event{{Kind: broken, Text: broken}}
	r.AgentConfig = &structpb.Struct{Fields: map[string]*structpb.Value{broken: structpb.NewStringValue(broken), "deep": structpb.NewStructValue(nested(call.MaxJSONDepth - 1))}}
	accepted, rejection := call.Accept("t", r, received)
	if rejection != nil {
		t.Fatal(rejection)
	}
	folded, _ := call.Fold(key, nil, call.LogOf(accepted))
	c := folded.Call()
	for _, got := range []string{c.Transcript, c.Labels[repaired], c.Turns[0].Text, c.Turns[0].Role, c.Events[0].Kind, c.Events[0].Text} {
		if got != repaired {
			t.Errorf("got %q in %v", got, c)
		}
	}
	if want := `{"` + repaired + `":"` + repaired + `","deep":`; !strings.HasPrefix(string(accepted.Config.JSON()), want) || c.Cost != "0.3" {
		t.Errorf("config %.40s, cost %s", accepted.Config.JSON(), c.Cost)
	}
}

func TestAReportWithNoTimeHappensWhenReceived(t *testing.T) {
	r, rejection := call.Accept("t", &pb.Report{CallId: "c"}, received.Add(1500*time.Nanosecond))
	if rejection != nil || !r.At.Equal(received.Add(time.Microsecond)) || r.Key != key {
		t.Errorf("got %v at %v, %v", r.Key, r.At, rejection)
	}
}

func TestJSONStringsAreAsTheLibraryWritesThem(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.StringOf(rapid.SampledFrom([]rune("aaaaaaaa !#[]~\x7fठी😀\"\\\x01\x1f"))).Draw(t, "text")
		want, err := jsontext.AppendQuote([]byte("x"), s)
		if got := call.AppendJSONString([]byte("x"), s); err != nil || string(got) != string(want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
