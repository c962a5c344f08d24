package providers_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/providers"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	parties  = `"from":"+15550100001","to":"+15550100002","status":"COMPLETED","answered":true,"answered_at":"2026-03-04T09:00:10Z","ended_at":"2026-03-04T09:00:40Z",`
	outbound = parties + `"direction":"OUTBOUND","started_at":"2026-03-04T09:00:02Z",`
	inbound  = parties + `"direction":"INBOUND","started_at":"2026-03-04T09:00:10Z","agent":"ag","talk_seconds":30,"summary":"Booked.","currency":"USD","numbers":{"seats":2},`
	recorded = `"recording_url":"https://example.com/r",`
)

var wholeCalls = map[string]string{
	"bolna": outbound + `"call_id":"b1","provider_call_id":"line1","end_reason":"completed","agent":"ag","campaign":"spring","language":"hi",
		"talk_seconds":30.5,"cost":"0.0731","costs":{"llm":"0.0031","telephony":"0.07"},"currency":"USD","summary":"Will pay.",
		"transcript":"assistant: Hello\nuser: हाँ\nand more\nassistant:  Thanks\n",
		"turns":[{"index":0,"role":"agent","text":"Hello"},{"index":1,"role":"user","text":"हाँ\nand more"},
			{"index":2,"role":"agent","text":"Thanks","latency_ms":720,"stt_ms":20,"llm_ms":500,"tts_ms":200}],
		"labels":{"carrier":"plivo","paid":"false","Lead_Outcome":"interested","slot":"am"},"numbers":{"amount":250}`,
	"twilio": outbound + recorded + `"call_id":"CA1","provider_call_id":"CA1","end_reason":"completed","region":"US-OH",
		"answered_by":"MACHINE","talk_seconds":30,"billed_seconds":60`,
	"plivo": outbound + `"call_id":"p1","provider_call_id":"p1","end_reason":"Normal Hangup","region":"US","talk_seconds":30,
		"billed_seconds":60,"cost":"0.0085","costs":{"telephony":"0.0085"},"currency":"USD","labels":{"hangup_by":"Caller"}`,
	"exotel": outbound + recorded + `"call_id":"e1","provider_call_id":"e1","end_reason":"completed","answered_by":"HUMAN",
		"talk_seconds":30,"labels":{"custom_field":"o7"}`,
	"telnyx": outbound + recorded + `"call_id":"t1","provider_call_id":"t1","end_reason":"normal_clearing","answered_by":"HUMAN",
		"talk_seconds":30,"billed_seconds":60,"cost":"0.007","costs":{"telephony":"0.007"},"currency":"EUR",
		"labels":{"sip_code":"200"},"numbers":{"mos":4.2}`,
	"retell": inbound + `"call_id":"r1","agent_version":"3","end_reason":"agent_hangup","billed_seconds":30,"cost":"0.064166667","costs":{"tts":"0.045"},
		"turns":[{"index":0,"role":"user","text":"Hi","at":"2026-03-04T09:00:11.500Z"},{"index":1,"role":"agent","text":"Hello","latency_ms":800,"llm_ms":400}],
		"events":[{"at":"2026-03-04T09:00:40Z","kind":"tool","text":"book"}],
		"labels":{"plan":"pro","sentiment":"Positive","successful":"true","days":"[\"mon\",\"tue\"]"}`,
	"vapi": inbound + recorded + `"call_id":"v1","provider_call_id":"line1","end_reason":"assistant-ended-call","cost":"0.0512","costs":{"llm":"0.000075"},
		"turns":[{"index":0,"role":"user","text":"Hi","at":"2026-03-04T09:00:11.500Z"},
			{"index":1,"role":"agent","text":"Hello","at":"2026-03-04T09:00:13Z","latency_ms":800,"llm_ms":400}],
		"events":[{"at":"2026-03-04T09:00:12Z","kind":"tool","text":"book"}],"labels":{"intent":"book"}`,
}

func TestWholeCallInAnyOrder(t *testing.T) {
	for _, name := range providers.Names() {
		t.Run(name, func(t *testing.T) {
			want := &pb.Call{}
			if err := protojson.Unmarshal([]byte("{"+wholeCalls[name]+"}"), want); err != nil {
				t.Fatal(err)
			}
			want.Provider = name
			ignored := protocmp.IgnoreFields(want, "tenant", "attempt", "revision", "timeline", "created_at", "agent_config_hash")
			for seed := range uint64(5) {
				payloads := shuffledTwice(life(t, name), seed)
				payloads[0] = "\uFEFF" + strings.TrimSpace(payloads[0]) + "\r\n"
				if diff := cmp.Diff(want, fold(t, name, india, payloads...)[1], protocmp.Transform(), ignored); diff != "" {
					t.Fatalf("seed %d (-want +got):\n%s", seed, diff)
				}
			}
		})
	}
}

func bolna(members string) string {
	return `{"id":"c","updated_at":"2026-03-04T09:00:00",` + members + `}`
}
func retell(members string) string {
	return `{"event":"call_ended","call":{"call_id":"c","start_timestamp":1772614800000,"end_timestamp":1772614809000,` + members + `}}`
}
func vapi(reason, members string) string {
	return `{"message":{"type":"end-of-call-report","call":{"id":"c"},"endedAt":"2026-03-04T09:00:09Z","endedReason":"` + reason + `"` + members + `}}`
}
func telnyx(cause, sip string) string {
	return `{"data":{"event_type":"call.hangup","payload":{"call_leg_id":"c","hangup_cause":"` + cause + `","sip_hangup_cause":"` + sip + `"}}}`
}

func TestOutcomes(t *testing.T) {
	const started = `,"startedAt":"2026-03-04T09:00:00Z"`
	for _, tc := range []struct {
		provider, payload string
		want              pb.Status
		talk              float64
		unknown           string
	}{
		{"bolna", bolna(`"status":"completed","conversation_duration":0`), pb.Status_NO_ANSWER, 0, ""},
		{"bolna", bolna(`"status":"completed","conversation_duration":0,"telephony_data":{"duration":2}`), pb.Status_COMPLETED, 2, ""},
		{"bolna", bolna(`"status":"busy","telephony_data":{"duration":"12"}`), pb.Status_BUSY, 0, ""},
		{"bolna", bolna(`"status":"error","conversation_duration":"9"`), pb.Status_FAILED, 9, ""},
		{"bolna", bolna(`"status":"teleported"`), pb.Status_QUEUED, 0, "status"},
		{"twilio", "CallSid=c&CallStatus=no-answer&CallDuration=20", pb.Status_NO_ANSWER, 0, ""},
		{"twilio", "CallSid=c&CallStatus=completed&CallDuration=3&Timestamp=yesterday&Bad=%zz", pb.Status_COMPLETED, 3, "time"},
		{"plivo", "CallUUID=c&CallStatus=completed&Direction=inbound&Duration=0", pb.Status_NO_ANSWER, 0, ""},
		{"plivo", "CallUUID=c&CallStatus=completed&Duration=0&HangupCause=USER_BUSY", pb.Status_BUSY, 0, ""},
		{"plivo", "RequestUUID=c&CallStatus=cancel", pb.Status_CANCELED, 0, ""},
		{"exotel", "CallSid=c&Status=completed&ConversationDuration=0&Legs[0][Status]=completed&Legs[1][Status]=busy", pb.Status_BUSY, 0, ""},
		{"exotel", `{"CallSid":"c","EventType":"answered","Status":"in-progress","Legs":[{"Status":"in-progress"},{"Status":null}]}`, pb.Status_RINGING, 0, ""},
		{"exotel", "CallSid=c&DialCallStatus=completed&DialCallDuration=30&Legs[0][OnCallDuration]=0&Legs[1][OnCallDuration]=9", pb.Status_COMPLETED, 9, ""},
		{"exotel", `{"call_sid":"c","campaign_sid":"x","status":"no-answer","date_updated":"2026-03-04T14:30:00+05:30"}`, pb.Status_NO_ANSWER, 0, ""},
		{"exotel", `{"CallSid":"c","EventType":"ringing","Status":"in-progress","EndTime":"null"}`, pb.Status_RINGING, 0, ""},
		{"exotel", "CallSid=c&CallType=client-hangup&DialCallStatus=null&Created=Wed,+04+Mar+2026+14:30:00", pb.Status_CANCELED, 0, ""},
		{"exotel", `{"CallSid":"c","DialCallStatus":"completed","Legs":[{"OnCallDuration":"8"},{"OnCallDuration":0},7]}`, pb.Status_COMPLETED, 8, ""},
		{"twilio", `{"CallSid":"c","CallStatus":"completed","CallDuration":4}`, pb.Status_COMPLETED, 4, ""},
		{"telnyx", telnyx("normal_clearing", "unspecified"), pb.Status_CANCELED, 0, ""},
		{"telnyx", telnyx("unspecified", "503"), pb.Status_FAILED, 0, ""},
		{"telnyx", telnyx("call_rejected", "603"), pb.Status_BUSY, 0, ""},
		{"telnyx", telnyx("gremlins", "200"), pb.Status_TRANSCRIBING, 0, "reason"},
		{"retell", retell(`"disconnection_reason":"dial_busy","duration_ms":9000`), pb.Status_BUSY, 0, ""},
		{"retell", retell(`"latency":[1],"transcript_object":[7,{"words":{}},{"words":[1,{}]}],"disconnection_reason":"user_hangup"`), pb.Status_COMPLETED, 9, ""},
		{"retell", retell(`"disconnection_reason":"error_new_kind"`), pb.Status_FAILED, 9, ""},
		{"retell", retell(`"disconnection_reason":"user_hangup","call_status":"not_connected"`), pb.Status_NO_ANSWER, 0, ""},
		{"retell", retell(`"disconnection_reason":"gremlins"`), pb.Status_TRANSCRIBING, 9, "reason"},
		{"vapi", vapi("customer-did-not-answer", started), pb.Status_NO_ANSWER, 0, ""},
		{"vapi", vapi("twilio-failed-to-connect-call", started), pb.Status_FAILED, 0, ""},
		{"vapi", vapi("pipeline-error-openai-llm-failed", started), pb.Status_FAILED, 9, ""},
		{"vapi", vapi("manually-canceled", ""), pb.Status_CANCELED, 0, ""},
		{"vapi", vapi("manually-canceled", started), pb.Status_COMPLETED, 9, ""},
		{"vapi", vapi("gremlins", ""), pb.Status_TRANSCRIBING, 0, "reason"},
	} {
		opts, unknown := india, ""
		opts.Unknown = func(kind string) { unknown += kind }
		got := fold(t, tc.provider, opts, tc.payload)[1]
		if got.Status != tc.want || got.GetTalkSeconds() != tc.talk || got.GetAnswered() != (tc.talk > 0) || unknown != tc.unknown {
			t.Errorf("%s: got %v, unknown %q; want %v, %v s, unknown %q", tc.payload, got, unknown, tc.want, tc.talk, tc.unknown)
		}
		if tc.unknown != "" && (len(got.Events) != 1 || !strings.Contains(tc.payload, got.Events[0].Text)) {
			t.Errorf("%s: the unknown word was not kept: %v", tc.payload, got.Events)
		}
	}
}

func TestSideEventsAddToTheCall(t *testing.T) {
	telnyx := func(event, members string) string {
		return `{"data":{"event_type":"call.` + event + `","payload":{"call_leg_id":"c",` + members + `}}}`
	}
	for _, tc := range [][3]string{
		{"plivo", "call_uuid=c&record_url=u&recording_end_ms=1772614800000", `"recording_url":"u","created_at":"2026-03-04T09:00:00Z"`},
		{"vapi", vapi("hangup", `,"timestamp":1772614800`), `"created_at":"2026-03-04T09:00:00Z"`},
		{"twilio", "CallSid=c&TranscriptionText=Hello", `"transcript":"Hello"`},
		{"exotel", `{"call_sid":"c","campaign_sid":"x","number":"+91","status":"busy"}`, `"campaign":"x","to":"+91","direction":"OUTBOUND"`},
		{"telnyx", telnyx("conversation.ended", `"assistant_id":"a"`), `"agent":"a"`},
		{"telnyx", telnyx("recording.transcription.saved", `"transcription_text":"Hello"`), `"transcript":"Hello"`},
		{"telnyx", telnyx("conversation_insights.generated", `"results":[{"result":"prose"},{"result":{"mood":"calm"}}]`), `"labels":{"mood":"calm"}`},
		{"vapi", vapi("hangup", `,"costs":[{"type":"model","cost":0.01},{"type":"model","cost":0.02}]`), `"cost":"0.03","costs":{"llm":"0.03"}`},
	} {
		got, added := fold(t, tc[0], india, tc[1])[1], new(pb.Call)
		if err := protojson.Unmarshal([]byte("{"+tc[2]+"}"), added); err != nil {
			t.Fatal(err)
		}
		want := proto.CloneOf(got)
		if proto.Merge(want, added); !proto.Equal(want, got) {
			t.Errorf("%s gave %v, want %s", tc[1], got, tc[2])
		}
	}
}

func TestALateCopyOfAnUntimedPayloadChangesNothing(t *testing.T) {
	const ringing = "CallSid=c&CallStatus=ringing&Direction=inbound&From=%2B1"
	got := fold(t, "twilio", india, ringing, "CallSid=c&CallStatus=no-answer&Direction=inbound&From=%2B2&Timestamp=Mon,+02+Mar+2026+09:00:00+%2B0000")[1]
	if got.From != "+2" || !got.StartedAt.AsTime().Equal(got.EndedAt.AsTime()) {
		t.Errorf("got %v", got)
	}
}

func TestOtherEventsAreIgnored(t *testing.T) {
	for _, tc := range [][2]string{
		{"twilio", "AccountSid=AC1&MessageSid=SM1"}, {"twilio", "CallSid=CA1&StreamEvent=stream-started"},
		{"plivo", "CallUUID=c&DialAction=hangup&CallStatus=completed"}, {"exotel", "CallSid=c&EventType=Dial&Status=busy"},
		{"telnyx", `{"data":{"event_type":"message.received","payload":{"to":[{}]}}}`},
		{"retell", `{"event":"chat_ended"}`}, {"vapi", `{"message":{"type":"transcript"}}`},
	} {
		if reports, err := lookup(t, tc[0]).Decode([]byte(tc[1]), india); reports != nil || err != nil {
			t.Errorf("%s: got %v, %v", tc[1], reports, err)
		}
	}
}

func TestForeignAndBrokenPayloadsAreErrors(t *testing.T) {
	for _, name := range providers.Names() {
		bad := []string{"", "hello", "[]", "{}", strings.Join(life(t, name)[:2], "\r")}
		if first := life(t, name)[0]; first[0] == '{' {
			bad = append(bad, first[:len(first)-3], first+first)
		}
		for _, payload := range bad {
			if _, err := lookup(t, name).Decode([]byte(payload), india); err == nil {
				t.Errorf("%s took %q", name, payload)
			}
		}
	}
}

func TestZoneIsNeverGuessed(t *testing.T) {
	for _, name := range providers.Names() {
		p, asked := lookup(t, name), false
		for _, payload := range life(t, name) {
			_, err := p.Decode([]byte(payload), providers.Options{})
			asked = asked || errors.Is(err, providers.ErrNeedZone)
		}
		if asked != p.NeedsZone {
			t.Errorf("%s: asked for a zone: %v", name, asked)
		}
	}
}

func TestSavedPayloadNeedsAReadableTime(t *testing.T) {
	_, err := lookup(t, "twilio").Decode([]byte("CallSid=c&CallStatus=busy&Timestamp=04.03.2026"), providers.Options{})
	if err == nil || !strings.Contains(err.Error(), "04.03.2026") {
		t.Errorf("got %v", err)
	}
}

func TestBolnaRedialsAreAttempts(t *testing.T) {
	calls := fold(t, "bolna", india,
		bolna(`"status":"scheduled","retry_count":1,"total_cost":3,"retry_history":[{"attempt":1,"status":"no-answer","at":"2026-03-04T08:59:00Z"}]`),
		bolna(`"status":"completed","retry_count":1,"conversation_duration":5`))
	if len(calls) != 2 || calls[1].Status != pb.Status_NO_ANSWER || calls[2].Status != pb.Status_COMPLETED || calls[2].Cost != "" {
		t.Errorf("got %v", calls)
	}
}

func TestCarrierJoinsTheAgentsCall(t *testing.T) {
	opts := india
	opts.CallID, opts.Attempt, opts.HangupOnly, opts.Currency = "mine", 2, true, "INR"
	got := fold(t, "plivo", opts, life(t, "plivo")...)[2]
	if got.GetCallId() != "mine" || got.ProviderCallId != "p1" || got.Status != pb.Status_TRANSCRIBING || got.Currency != "INR" {
		t.Errorf("got %v", got)
	}
	if got := fold(t, "twilio", opts, "CallSid=c&CallStatus=busy")[2]; got.GetStatus() != pb.Status_BUSY {
		t.Errorf("an unanswered call has no agent to finish it, but got %v", got)
	}
}

func TestAgentConfigHoldsNoCredentials(t *testing.T) {
	reports, err := lookup(t, "vapi").Decode([]byte(life(t, "vapi")[3]), india)
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(reports[len(reports)-1].AgentConfig.AsMap()); got != "map[llm_model:m1]" {
		t.Errorf("got %s", got)
	}
}

func TestOversizedExtrasNeverCostTheCall(t *testing.T) {
	var extracted strings.Builder
	for i := range 1200 {
		fmt.Fprintf(&extracted, `"%d%s":"%s","n%d":1,`, i, strings.Repeat("k", 300), strings.Repeat("é", 2100*(1-i/400%2)), i)
	}
	payload := bolna(`"status":"completed","conversation_duration":9,"agent_id":"` + strings.Repeat(`\u0000`, 200) +
		`","telephony_data":{"recording_url":"` + strings.Repeat("u", 9000) + `"},"extracted_data":{` + extracted.String() +
		`"":1},"transcript":"` + strings.Repeat(`user: \ud800 `+"\xff"+strings.Repeat("x", 100)+`\n`, 11_000) + `"`)
	got := fold(t, "bolna", india, payload)[1]
	if got.Status != pb.Status_COMPLETED || got.GetTalkSeconds() != 9 || len(got.Turns) == 0 || len(got.Labels) == 0 || got.RecordingUrl != "" {
		t.Errorf("got %v with %d turns and %d labels", got.Status, len(got.Turns), len(got.Labels))
	}
}

// Each value of each payload is replaced in turn. Only the loss of the id or the type may be an error.
func TestOddValuesNeverGiveAnInvalidReport(t *testing.T) {
	values := regexp.MustCompile(`(?:":|=)("[^"]*"|[\w.%+-]+)`)
	odd := []string{"null", "{}", "[1]", "true", "-1", "1e999", "1e-999", "1e18", "4102444800000", `"NaN"`, `"\u0000"`, `"0001-01-01T00:00:00Z"`}
	for _, name := range providers.Names() {
		for _, payload := range life(t, name) {
			for _, at := range values.FindAllStringSubmatchIndex(payload, -1) {
				for _, value := range odd {
					changed := payload[:at[2]] + value + payload[at[3]:]
					reports, err := lookup(t, name).Decode([]byte(changed), india)
					if err != nil && !strings.Contains(err.Error(), "it has no") && !strings.Contains(payload[at[2]:at[3]], `\`) {
						t.Fatalf("%s: %v", changed, err)
					}
					for _, r := range reports {
						if _, rejection := call.Accept("acme", r, now); rejection != nil && rejection.Field != "call_id" {
							t.Fatalf("%s: %v", changed, rejection)
						}
					}
				}
			}
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, name := range providers.Names() {
		p, payloads := lookup(b, name), life(b, name)
		payload := []byte(payloads[len(payloads)-1])
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(payload)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Decode(payload, india); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
