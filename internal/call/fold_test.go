package call_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestFoldRules(t *testing.T) {
	type reports = []*pb.Report
	type absent = []protoreflect.Name
	for name, c := range map[string]struct {
		reports reports
		want    string
		absent  absent
	}{
		"no status means queued": {reports{report(3, `"agent":"a"`)},
			`"status":"QUEUED","answered":false,"started_at":"2026-03-02T10:00:03Z"`, absent{"ended_at", "timeline"}},
		"the furthest phase wins, whatever its time": {reports{report(1, `"status":"RINGING"`), report(2, `"status":"DIALING"`)},
			`"status":"RINGING","started_at":"2026-03-02T10:00:01Z"`, nil},
		"a status keeps its earliest time": {reports{report(7, `"status":"DIALING"`), report(4, `"status":"DIALING"`)},
			`"timeline":[{"status":"DIALING","at":"2026-03-02T10:00:04Z"}]`, nil},
		"the most telling outcome of an unanswered call": {
			reports{report(1, `"status":"COMPLETED","talk_seconds":0`), report(2, `"status":"FAILED"`), report(3, `"status":"NO_ANSWER"`)},
			`"status":"NO_ANSWER","answered":false,"ended_at":"2026-03-02T10:00:01Z"`, absent{"talk_seconds"}},
		"an answered call cannot be busy": {reports{report(1, `"status":"IN_PROGRESS"`), report(9, `"status":"BUSY"`)},
			`"status":"COMPLETED","answered":true,"talk_seconds":8`, nil},
		"an answered call can fail": {reports{report(20, `"status":"COMPLETED","talk_seconds":5`), report(21, `"status":"FAILED"`)},
			`"status":"FAILED","answered":true,"started_at":"2026-03-02T10:00:15Z"`, absent{"answered_at"}},
		"completed alone is answered, for an unknown time": {reports{report(1, `"status":"COMPLETED"`)}, `"answered":true`, absent{"talk_seconds"}},
		"an end before the answer is passed over": {
			reports{report(1, `"status":"NO_ANSWER"`), report(5, `"status":"IN_PROGRESS"`), report(8, `"status":"TRANSCRIBING"`)},
			`"status":"COMPLETED","ended_at":"2026-03-02T10:00:08Z","talk_seconds":3`, nil},
		"a negative talk time is unknown": {reports{report(5, `"status":"IN_PROGRESS"`), report(4, `"status":"COMPLETED"`)},
			`"ended_at":"2026-03-02T10:00:04Z"`, absent{"talk_seconds"}},
		"an empty value erases nothing, and 0 is a value": {
			reports{report(1, `"region":"r","billed_seconds":60,"labels":{"a":"x"}`), report(2, `"region":"","billed_seconds":0,"labels":{"a":""}`)},
			`"region":"r","billed_seconds":0,"labels":{"a":"x"}`, nil},
		"ties go to the further status": {reports{report(1, `"status":"DIALING","agent":"z"`), report(1, `"status":"RINGING","agent":"a"`)}, `"agent":"a"`, nil},
		"and then to the greater value": {
			reports{report(1, `"cost":"9","numbers":{"n":-1},"billed_seconds":2`), report(1, `"cost":"10.0","numbers":{"n":-2},"billed_seconds":11`)},
			`"cost":"10","numbers":{"n":-1},"billed_seconds":11`, nil},
		"cost parts add up exactly": {reports{report(1, `"costs":{"a":"0.1"},"currency":"eur"`), report(2, `"costs":{"b":"0.2"}`)},
			`"cost":"0.3","currency":"EUR"`, nil},
		"but not across currencies": {reports{report(1, `"costs":{"a":"1"},"currency":"EUR"`), report(2, `"costs":{"b":"2"},"currency":"INR"`)},
			`"costs":{"a":"1","b":"2"}`, absent{"cost"}},
		"a stated total beats the parts": {reports{report(1, `"cost":"5"`), report(2, `"costs":{"b":"2"}`)}, `"cost":"5"`, nil},
		"each distinct event is kept once": {
			reports{report(2, `"events":[{"kind":"tool","text":"b"}]`), report(9, `"events":[{"at":"2026-03-02T10:00:02Z","kind":"tool","text":"b"}]`)},
			`"events":[{"at":"2026-03-02T10:00:02Z","kind":"tool","text":"b"}]`, nil},
		"a clear unsets what came before it only": {
			reports{report(1, `"labels":{"a":"1","b":"2"},"summary":"s"`), report(2, `"clear":["labels","summary"]`), report(3, `"labels":{"b":"3"}`)},
			`"labels":{"b":"3"}`, absent{"summary"}},
		"an override ends a call and invents no talk time": {reports{report(1, `"status":"IN_PROGRESS"`), report(600, `"status_override":"FAILED"`)},
			`"status":"FAILED","ended_at":"2026-03-02T10:10:00Z"`, absent{"talk_seconds"}},
		"a later correction undoes an earlier": {
			reports{report(1, `"status":"BUSY"`), report(2, `"status_override":"FAILED","void":true`), report(3, `"clear":["status_override"],"void":false`)},
			`"status":"BUSY","void":false`, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := fold(t, nil, c.reports...)
			expect(t, r.Call(), c.want, c.absent...)
		})
	}
}

// foldsAlike checks that order, repeats, compaction and a write between any two reports change nothing.
func foldsAlike(t *rapid.T, reports []*pb.Report) *pb.Call {
	whole, _ := fold(t, nil, reports...)
	repeats := rapid.SliceOfN(rapid.SampledFrom(reports), 0, 3).Draw(t, "repeats")
	var stored *call.Record
	for rest := rapid.Permutation(slices.Concat(reports, repeats)).Draw(t, "order"); len(rest) > 0; {
		n := rapid.IntRange(1, len(rest)).Draw(t, "until the next write")
		log := logAt(t, received, rest[:n]...)
		if rapid.Bool().Draw(t, "compacted") {
			var err error
			if log, err = call.ReadLog(string(log.Compact())); err != nil {
				t.Fatal(err)
			}
		}
		if next, news := call.Fold(key, stored, log); news {
			stored = throughRow(t, next)
		}
		rest = rest[n:]
	}
	if !proto.Equal(whole.Call(), stored.Call()) || string(whole.AppendFold(nil)) != string(stored.AppendFold(nil)) {
		t.Fatalf("all at once: %.2000v\nin steps:    %.2000v", whole.Call().String(), stored.Call().String())
	}
	for _, r := range reports {
		if _, news := fold(t, stored, r); news {
			t.Fatalf("a repeat is news: %.2000v", r.String())
		}
	}
	return whole.Call()
}

func TestOrderRepeatsAndWritesChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { foldsAlike(t, calltest.Reports(t, key.ID)) })
}

func TestTruncationKeepsTheSmallestKeysInAnyOrder(t *testing.T) {
	var reports []*pb.Report
	for part := range 3 {
		r := report(float64(part), `"status":"COMPLETED"`)
		r.Labels = map[string]string{}
		for i := part; i < call.MaxEntries+50; i += 3 {
			r.Labels[fmt.Sprintf("%04d", i)] = "x"
			r.Events = append(r.Events, &pb.Event{At: calltest.At(float64(i)), Kind: "k"})
		}
		reports = append(reports, r)
	}
	reports = append(reports, report(9, `"clear":["labels.0001"]`))
	for seed := range 10 {
		c := rapid.Custom(func(t *rapid.T) *pb.Call { return foldsAlike(t, reports) }).Example(seed)
		if !c.Truncated || c.Status != pb.Status_COMPLETED || len(c.Events) != call.MaxEntries ||
			len(c.Labels) != call.MaxEntries-1 || c.Labels["0999"] == "" || c.Labels["1000"] != "" {
			t.Fatalf("truncated %v, %d labels, %d events", c.Truncated, len(c.Labels), len(c.Events))
		}
	}
}

func TestATurnThatShrinksLetsNoDroppedTurnBackIn(t *testing.T) {
	turn := func(at float64, index uint32, size int) *pb.Report {
		r := report(at, "")
		r.Turns = []*pb.Turn{{Index: &index, Text: strings.Repeat("x", size)}}
		return r
	}
	var large []*pb.Report
	for i := range uint32(18) {
		large = append(large, turn(1, i, 1_000_000))
	}
	small := []*pb.Report{turn(2, 0, 1), turn(2, 1, 1), turn(2, 30, 1)}
	first, _ := fold(t, nil, large...)
	stepwise, _ := fold(t, throughRow(t, first), small...)
	whole, _ := fold(t, nil, slices.Concat(small, large)...)
	if c := whole.Call(); !stepwise.State.Equal(whole.State) || !c.Truncated || len(c.Turns) != 16 {
		t.Errorf("%d turns in steps, %d at once, truncated %v", len(stepwise.Call().Turns), len(c.Turns), c.Truncated)
	}
}

func TestALaterEndWithNothingNewIsNoNews(t *testing.T) {
	stored, _ := fold(t, nil, report(1, `"status":"BUSY"`))
	if _, news := fold(t, throughRow(t, stored), report(2, `"status":"BUSY"`)); news {
		t.Error("a carrier that confirms the outcome would cost a write")
	}
}

func TestAnUndatedReportFillsGapsAndItsRepeatIsNoNews(t *testing.T) {
	const untimed = `"status":"RINGING","region":"guess","agent":"a","events":[{"kind":"k"}],"undated":true`
	stored, _ := fold(t, nil, report(9, untimed), report(5, `"status":"BUSY","region":"known"`))
	expect(t, stored.Call(), `"region":"known","agent":"a","events":[{"kind":"k","at":"2026-03-02T10:00:05Z"}],"created_at":"2026-03-02T10:00:05Z"`)
	if _, news := fold(t, throughRow(t, stored), report(60, untimed)); news {
		t.Error("a replay would cost a write")
	}
}

// A field that is added to Report must reach the call, survive its row, and be clearable.
func TestEveryFieldOfAReportIsFolded(t *testing.T) {
	r := report(0, calltest.EveryField)
	r.Tenant, r.Attempt = key.Tenant, key.Attempt
	stored, _ := fold(t, nil, r)
	got := throughRow(t, stored).Call().ProtoReflect()
	fields := r.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		name := string(f.Name())
		if name == "undated" { // it says how the other fields fold
			continue
		}
		if !r.ProtoReflect().Has(f) {
			t.Errorf("calltest.EveryField does not set %s", name)
		}
		if slices.Contains([]string{"at", "clear", "agent_config"}, name) {
			continue
		}
		inCall := got.Descriptor().Fields().ByName(f.Name())
		if inCall == nil || !got.Get(inCall).Equal(r.ProtoReflect().Get(f)) {
			t.Errorf("%s did not reach the call", name)
			continue
		}
		if !slices.Contains([]string{"call_id", "attempt", "tenant", "status", "events"}, name) {
			cleared, _ := fold(t, stored, report(1, fmt.Sprintf(`"clear":[%q,"costs"]`, name)))
			if cleared.Call().ProtoReflect().Has(inCall) {
				t.Errorf("%s cannot be cleared", name)
			}
		}
	}
}
