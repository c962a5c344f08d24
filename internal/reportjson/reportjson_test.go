package reportjson

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/callfold/callfold/internal/problem"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const everyField = `{"call_id":"c/1","attempt":2,"tenant":"acme","at":"2026-03-01T09:00:00.25+05:30","status":"COMPLETED",
"end_reason":"hangup","direction":"OUTBOUND","from":"+1","to":"+2","provider":"p","provider_call_id":"x","parent_call_id":"c0",
"agent":"a","agent_version":"7","campaign":"r","region":"IN-MH","language":"hi","answered_by":1,"disposition":"ok",
"summary":"said \"yes\"\n\ud83d\ude00","recording_url":"u","talk_seconds":0,"billedSeconds":"60","cost":"0.05","costs":{"llm":"0.01","t\u0074s":"1"},
"currency":"USD","turns":[{"index":0,"role":"agent","text":"नमस्ते","at":"2026-03-01T03:30:01Z","latency_ms":640,"stt_ms":1,"llm_ms":2,"tts_ms":3e0},{}],
"events":[{"at":null,"kind":"tool","text":"lookup"}],"transcript":"t","agent_config":{"a":[1,-2.5,null,true,"s",{"b":{}},[]],"":false},
"labels":{"plan":"gold"},"numbers":{"score":0},"timeout_seconds":30,"clear":["region"],"status_override":"FAILED","undated":true,"void":false}`

func viaProtojson(t testing.TB, text string) *pb.Report {
	t.Helper()
	report := new(pb.Report)
	if err := protojson.Unmarshal([]byte(text), report); err != nil {
		t.Fatal(err)
	}
	return report
}

func nestedConfig(depth int) string {
	return `{"agent_config":{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + `}}`
}

func TestEveryFieldIsReadAsProtojsonReadsIt(t *testing.T) {
	got, rejection := Decode([]byte(everyField))
	if want := viaProtojson(t, everyField); !proto.Equal(got, want) {
		t.Fatalf("got %v (%v)\nwant %v", got, rejection, want)
	}
	fields := got.ProtoReflect().Descriptor().Fields()
	if fields.Len() > 64 {
		t.Error("the fields no longer fit the bits that find repeats")
	}
	for i := range fields.Len() {
		if !got.ProtoReflect().Has(fields.Get(i)) {
			t.Errorf("the sample lacks %s", fields.Get(i).Name())
		}
	}
}

func TestWhatIsKeptThoughProtojsonWouldLoseIt(t *testing.T) {
	for in, want := range map[string]string{
		"{\"transcript\":\"a\xffb\",\"labels\":{\"k\xc3\":\"\\ud800x\"}}":                      `{"transcript":"a\ufffdb","labels":{"k\ufffd":"\ufffdx"}}`,
		`{"agent_config":{"id":9007199254740993,"n":[-123456789012345678901234567890]}}`:       `{"agent_config":{"id":"9007199254740993","n":["-123456789012345678901234567890"]}}`,
		`{"agent_config":{"edge":9007199254740992,"float":1e300}}`:                             `{"agent_config":{"edge":9007199254740992,"float":1e300}}`,
		"\ufeff" + `{"labels":{"a":null,"b":"1"},"status":null,"turns":null}` + "\r\n":         `{"labels":{"b":"1"}}`,
		`{"transcript":"` + strings.Repeat(`\u0041`, 200_000) + `"}`:                           `{"transcript":"` + strings.Repeat("A", 200_000) + `"}`,
		`{"turns":[{"text":"` + strings.Repeat("x", 20_000) + `"},{"index":1}],"attempt":1.0}`: `{"turns":[{"text":"` + strings.Repeat("x", 20_000) + `"},{"index":1}],"attempt":1}`,
		`{"at":"2026-03-01T09:00:00.5+0530"}`:                                                  `{"at":"2026-03-01T03:30:00.5Z"}`,
		`{"at":"2026-03-01 09:00:00+05:30"}`:                                                   `{"at":"2026-03-01T03:30:00Z"}`,
		nestedConfig(64):                                                                       nestedConfig(64),
	} {
		if got, rejection := Decode([]byte(in)); !proto.Equal(got, viaProtojson(t, want)) {
			t.Errorf("%.80q gave %.80v, %v", in, got, rejection)
		}
	}
}

func TestABadReportIsRejectedAlone(t *testing.T) {
	for _, c := range []struct{ report, field, cause string }{
		{`{"callid":"x"}`, "callid", "unknown field"},
		{`{"turns":[{},{"txet":""}]}`, "turns[1].txet", "unknown field"},
		{`{"status":"done"}`, "status", `"done"; use one of QUEUED,`},
		{`{"status":99}`, "status", "unknown value"},
		{`{"call_id":"a","callId":"b"}`, "call_id", "twice"},
		{`{"call_id":7}`, "call_id", "must be a string, not a number"},
		{`{"labels":{"plan":{"a":"]}"}}}`, "labels.plan", "not an object"},
		{`{"attempt":-1}`, "attempt", "whole number"},
		{`{"attempt":1.5}`, "attempt", "whole number"},
		{`{"void":"true"}`, "void", "true or false"},
		{`{"clear":"region"}`, "clear", "a list"},
		{`{"at":"2026-03-01 09:00"}`, "at", "RFC 3339"},
		{`{"talk_seconds":"NaN"}`, "talk_seconds", "finite"},
		{`{"numbers":{"n":1e999}}`, "numbers.n", "finite"},
		{`{"numbers":{"n":NaN}}`, "numbers.n", "invalid JSON"},
		{`{"agent_config":{"n":-1e999}}`, "agent_config", "finite"},
		{`{"agent_config":[]}`, "agent_config", "an object"},
		{nestedConfig(65), "agent_config", "64 deep"},
		{nestedConfig(100_000), "agent_config", "64 deep"},
		{`{"transcript":"` + strings.Repeat("x", 1<<20) + `"}`, "transcript", "1 MiB"},
		{`null`, "report", "an object"},
		{`{} {}`, "report", "more text"},
	} {
		req, rejected, err := DecodeBatch([]byte(`{"reports": [{"call_id":"a\\"}, ` + c.report + ` ,{"call_id":"\",b"}] }`))
		reports := req.GetReports()
		if err != nil || len(reports) != 3 || len(rejected) != 1 {
			t.Errorf("%.60s: got %d reports, %v, %v", c.report, len(reports), rejected, err)
			continue
		}
		if reports[0].GetCallId() != `a\` || reports[1] != nil || reports[2].GetCallId() != `",b` {
			t.Errorf("%.60s: got %.200v", c.report, reports)
		}
		if r := rejected[0]; r.GetIndex() != 1 || r.Field != c.field || !strings.Contains(r.Message, c.cause) {
			t.Errorf("%.60s: got %v, want %s: %s", c.report, r, c.field, c.cause)
		}
	}
}

func batchOf(report string, n int) []byte {
	return []byte(`{"reports":[` + strings.Repeat(report+",", n-1) + report + `]}`)
}

func TestEnvelope(t *testing.T) {
	for body, want := range map[string]int{
		`{}`: 0, `{"reports":null}`: 0, "\ufeff{ \"reports\" : [ ] }\r\n": 0, string(batchOf("{}", 10_000)): 10_000,
		`{"allow_deferral":true,"reports":[{}]}`: 1, `{"reports":[{},{}] , "allowDeferral": true}`: 2, `{"allow_deferral":false}`: 0,
	} {
		if req, _, err := DecodeBatch([]byte(body)); err != nil || len(req.Reports) != want || req.AllowDeferral != strings.Contains(body, "true") {
			t.Errorf("%.40q: got %.80v, %v", body, req.String(), err)
		}
	}
	for _, body := range []string{
		``, `[]`, `{`, `{"call_id":"a"}`, `{"reports":{}}`, `{"reports":[{}`, `{"reports":[{},]}`, `{"reports":[{}}`,
		`{"reports":[{"a":"b}]}`, `{"reports":[],"x":1}`, `{"reports":[]}{}`, string(batchOf("{}", 10_001)),
		`{"reports":[],"reports":[]}`, `{"reports":[],}`, `{"allow_deferral":1}`,
	} {
		if _, _, err := DecodeBatch([]byte(body)); !problem.Is(err, problem.Invalid) {
			t.Errorf("%.40q: got %v", body, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{everyField, nestedConfig(65), "{\"\xff\":1}", `{"labels":{"\ud800":1}}`, `{"numbers":{"n":NaN}}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		original := bytes.Clone(data)
		got, rejection := Decode(data)
		if (got == nil) == (rejection == nil) || !bytes.Equal(data, original) {
			t.Fatalf("got %v and %v, and left %q", got, rejection, data)
		}
		req, rejected, err := DecodeBatch(batchOf(string(data), 2))
		batch := req.GetReports()
		// Marshal refuses invalid UTF-8.
		if _, err := proto.Marshal(&pb.ReportResponse{Rejected: append(rejected, rejection)}); err != nil {
			t.Fatal(err)
		}
		if got == nil || bytes.HasPrefix(data, []byte(bom)) {
			return
		}
		if err != nil || len(batch) != 2 || !proto.Equal(batch[1], got) {
			t.Fatalf("alone %v, but in a batch %v, %v", got, batch, err)
		}
		if _, err := proto.Marshal(got); err != nil {
			t.Fatal(err)
		}
		want := new(pb.Report)
		if protojson.Unmarshal(data, want) == nil {
			// The two differ on large integers, on purpose.
			got.AgentConfig, want.AgentConfig = nil, nil
			if !proto.Equal(got, want) {
				t.Fatalf("got %v, and protojson %v", got, want)
			}
		}
	})
}

func BenchmarkDecodeBatch(b *testing.B) {
	const status = `{"call_id":"0b9c1d52-7a43-4c1e","at":"2026-03-01T09:00:11.250Z","status":"IN_PROGRESS","campaign":"reminders","region":"IN-MH"}`
	for name, report := range map[string]string{"status": status, "full": everyField} {
		for _, n := range []int{1000, 10_000} {
			body := batchOf(report, n)
			run := func(decoder string, decode func() error) {
				b.Run(fmt.Sprintf("%s/%d/%s", name, n, decoder), func(b *testing.B) {
					b.SetBytes(int64(len(body)))
					b.ReportAllocs()
					for b.Loop() {
						if err := decode(); err != nil {
							b.Fatal(err)
						}
					}
				})
			}
			run("reportjson", func() error { _, _, err := DecodeBatch(body); return err })
			run("protojson", func() error { return protojson.Unmarshal(body, new(pb.ReportRequest)) })
		}
	}
}
