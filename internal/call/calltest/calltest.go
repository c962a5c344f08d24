// Package calltest makes reports for tests.
package calltest

import (
	"flag"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// Base is the time from which test reports count their seconds.
var Base = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

// At is so many seconds after Base.
func At(seconds float64) *timestamppb.Timestamp {
	return timestamppb.New(Base.Add(time.Duration(seconds * float64(time.Second))))
}

// Report returns a report of a call at so many seconds after Base. fields is the inside of its JSON.
func Report(id string, seconds float64, fields string) *pb.Report {
	r := new(pb.Report)
	if err := protojson.Unmarshal([]byte("{"+fields+"}"), r); err != nil {
		panic(fmt.Sprintf("%s: %v", fields, err))
	}
	r.CallId, r.At = id, At(seconds)
	return r
}

// Reports draws the reports of one call. Times and values come from small sets, so that they tie often.
func Reports(t *rapid.T, id string) []*pb.Report {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) *pb.Report { return draw(t, id) }), 1, 8).Draw(t, "reports")
}

func draw(t *rapid.T, id string) *pb.Report {
	pick := func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "pick") }
	word := func() string { return []string{"", "a", "b", "ठीक \"है\"\\\n"}[pick(4)] }
	figure := func() *float64 { return []*float64{nil, new(0.0), new(9.0), new(10.25), new(1e-7)}[pick(5)] }
	cost := func() string { return []string{"", "0", "9", "10.000000001", "-0.5"}[pick(5)] }
	r := &pb.Report{CallId: id, At: At(float64(pick(5))*10 + 0.000001), Status: pb.Status(pick(int(pb.Status_FAILED) + 1))}
	setters := []func(){
		func() { r.Campaign, r.Disposition, r.EndReason = word(), word(), word() },
		func() { r.Transcript, r.Summary, r.To, r.From = word(), word(), word(), word() },
		func() { r.Direction, r.AnsweredBy = pb.Direction(pick(3)), pb.AnsweredBy(pick(3)) },
		func() { r.TalkSeconds, r.BilledSeconds = figure(), figure() },
		func() { r.Cost, r.Currency = cost(), []string{"", "USD", "INR"}[pick(3)] },
		func() { r.Costs = map[string]string{"k" + word(): cost()} },
		func() { r.Labels = map[string]string{"k" + word(): word(), "ka": word()} },
		func() { r.Numbers = map[string]float64{"k" + word(): float64(pick(5)-2) * 1e300} },
		func() {
			r.Turns = []*pb.Turn{{Index: new(uint32(pick(3))), Role: word(), Text: word() + word(), LatencyMs: figure(), TtsMs: figure()}}
			if pick(2) == 0 {
				r.Turns[0].At = At(float64(pick(3)) + 0.5)
			}
		},
		func() {
			r.Events = []*pb.Event{{Kind: word(), Text: word(), At: []*timestamppb.Timestamp{nil, At(1)}[pick(2)]}}
		},
		func() {
			r.AgentConfig = &structpb.Struct{Fields: map[string]*structpb.Value{"prompt": structpb.NewStringValue(word()), "n": structpb.NewNumberValue(0.1)}}
		},
		func() {
			names := []string{"disposition", "cost", "talk_seconds", "transcript", "labels", "labels.ka", "turns", "costs", "status_override", "void", "agent_config"}
			r.Clear = append(r.Clear, names[pick(len(names))])
		},
		func() { r.StatusOverride = []pb.Status{0, pb.Status_COMPLETED, pb.Status_BUSY}[pick(3)] },
		func() { r.Void = new(pick(2) == 0) },
		func() { r.Undated = true },
	}
	for range pick(5) {
		setters[pick(len(setters))]()
	}
	return r
}

// Seed makes property tests repeatable and sets how many cases they try. Call it from TestMain;
// -rapid.seed and -rapid.checks on the command line still win.
func Seed(checks int) {
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": checks} {
		if err := flag.Set(name, strconv.Itoa(value)); err != nil {
			panic(err)
		}
	}
}

// EveryField sets every field of a report that Report and the sender's key do not.
const EveryField = `"status":"COMPLETED","end_reason":"hangup","direction":"OUTBOUND","from":"+1 555 0100","to":"+91 90000-00001",
	"provider":"carrier","provider_call_id":"p1","parent_call_id":"c0","agent":"billing","agent_version":"v2","campaign":"dues",
	"region":"IN-KA","language":"kn","answered_by":"HUMAN","disposition":"paid","summary":"Paid in full.",
	"recording_url":"https://example.com/r.mp3","talk_seconds":12.5,"billed_seconds":60,"cost":"999999999999.000000001",
	"costs":{"llm":"0.01"},"currency":"INR","transcript":"agent: ನಮಸ್ಕಾರ","agent_config":{"prompt":"Be brief.","tools":[{"n":1e300},null]},
	"turns":[{"index":0,"role":"agent","text":"ನಮಸ್ಕಾರ","at":"2026-03-02T09:59:50.000001Z","latency_ms":640.5,"stt_ms":0,"llm_ms":400,"tts_ms":90}],
	"events":[{"at":"2026-03-02T09:59:55Z","kind":"tool","text":"lookup"}],"labels":{"plan":"gold"},"numbers":{"amount":-1.5e-300},
	"timeout_seconds":90,"clear":["labels.old"],"status_override":"COMPLETED","void":false`
