package call_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func testPolicy() *call.Policy {
	return &call.Policy{
		Settle: 30 * time.Second, Debounce: 5 * time.Second, CheckpointAfter: 2 * time.Minute, CheckpointEvery: 5 * time.Minute,
		Timeouts: call.Timeouts{Queued: 72 * time.Hour, Ringing: 10 * time.Minute, InProgress: 4 * time.Hour, Transcribing: 30 * time.Minute},
	}
}

type write struct {
	second int
	record *call.Record
}

// live plays reports, by the second they are received, and decides only when the policy asks to be woken.
func live(t *testing.T, p *call.Policy, script map[int]string) (writes []write) {
	var stored *call.Record
	var log []call.Report
	var wake time.Time
	for seconds := slices.Sorted(maps.Keys(script)); len(seconds) > 0 || !wake.IsZero(); {
		if len(seconds) > 0 && (wake.IsZero() || calltest.At(float64(seconds[0])).AsTime().Before(wake)) {
			// The sender's clock is an hour behind, which must not matter.
			m := report(float64(seconds[0]-3600), script[seconds[0]])
			r, rejection := call.Accept("t", m, calltest.At(float64(seconds[0])).AsTime())
			if rejection != nil {
				t.Fatal(rejection)
			}
			wait, wakes := p.Wake(&r)
			if len(log) == 0 && (wake.IsZero() || stored.Ended()) {
				wait, wakes = min(cmp.Or(wait, p.Debounce), p.Debounce), true
				if call.IsOutcome(m.Status) {
					wait = 0
				}
			}
			if at := r.Received.Add(wait); wakes && (wake.IsZero() || at.Before(wake)) {
				wake = at
			}
			log, seconds = append(log, r), seconds[1:]
			continue
		}
		now := wake
		d := p.Decide(key, stored, call.LogOf(log...), now, false)
		if wake = d.Wake; !wake.IsZero() && !wake.After(now) {
			t.Fatalf("asked at %v to be woken at %v", now, wake)
		}
		if d.Write {
			d.Record.UpdatedAt = now
			stored = throughRow(t, d.Record)
			writes = append(writes, write{int(now.Sub(calltest.Base).Seconds()), stored})
		}
		if d.Write || wake.IsZero() {
			log = nil
		}
	}
	return writes
}

func status(s string) string { return `"status":"` + s + `"` }

func TestWhenACallIsWritten(t *testing.T) {
	answer, hangUp, complete := status("IN_PROGRESS"), status("TRANSCRIBING"), status("COMPLETED")
	for name, c := range map[string]struct {
		script map[int]string
		want   string
	}{
		"a short call":       {map[int]string{0: status("QUEUED"), 9: answer, 110: hangUp, 135: complete}, "135 COMPLETED"},
		"a slow outcome":     {map[int]string{0: answer, 60: hangUp, 200: complete}, "90 TRANSCRIBING, 200 COMPLETED"},
		"late revisions":     {map[int]string{0: complete, 60: `"cost":"1"`, 62: `"cost":"2"`}, "0 COMPLETED, 65 COMPLETED"},
		"a second outcome":   {map[int]string{0: complete, 1: status("BUSY")}, "0 COMPLETED, 6 BUSY"},
		"checkpoints":        {map[int]string{0: answer, 130: `"agent":"a"`, 1500: complete}, "120 IN_PROGRESS, 420 IN_PROGRESS, 1500 COMPLETED"},
		"never dialed":       {map[int]string{0: status("QUEUED")}, "259200 LOST"},
		"silent in ringing":  {map[int]string{0: status("QUEUED"), 100: status("RINGING"), 200: `"agent":"a"`}, "800 LOST"},
		"silent in the call": {map[int]string{0: answer}, "120 IN_PROGRESS, 14400 LOST"},
		"its own timeout":    {map[int]string{0: answer + `,"timeout_seconds":20`, 15: ""}, "35 LOST"},
		"no outcome":         {map[int]string{0: answer, 10: hangUp}, "40 TRANSCRIBING, 1810 COMPLETED"},
		"unanswered hang-up": {map[int]string{0: hangUp}, "30 TRANSCRIBING, 1800 LOST"},
		"found again":        {map[int]string{0: status("RINGING"), 700: answer, 800: complete}, "600 LOST, 705 IN_PROGRESS, 800 COMPLETED"},
	} {
		var got []string
		for _, w := range live(t, testPolicy(), c.script) {
			got = append(got, fmt.Sprint(w.second, " ", w.record.Status()))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: written at %q, want %q", name, got, c.want)
		}
	}
}

func TestCheckpointOnWritesAStatusOnce(t *testing.T) {
	p := testPolicy()
	p.CheckpointOn = []pb.Status{pb.Status_RINGING}
	writes := live(t, p, map[int]string{0: status("QUEUED"), 10: status("RINGING"), 11: status("RINGING"), 20: status("BUSY")})
	if len(writes) != 2 || writes[0].second != 10 || writes[1].second != 20 {
		t.Errorf("written at %v", writes)
	}
}

func TestALostCallEndsAtItsLastReportWithNoTalkTime(t *testing.T) {
	writes := live(t, testPolicy(), map[int]string{0: status("IN_PROGRESS"), 50: ""})
	lost := writes[len(writes)-1].record
	expect(t, lost.Call(), `"status":"LOST","answered":true,"ended_at":"2026-03-02T09:00:50Z"`, "talk_seconds")
	if again, news := fold(t, lost, report(-3600, status("IN_PROGRESS"))); news || again.Status() != pb.Status_LOST {
		t.Errorf("a repeat made the call %v", again.Status())
	}
}

func TestCheckpointsOfALongCallCostInProportionToIt(t *testing.T) {
	for _, turns := range []int{1000, 10_000} {
		script := map[int]string{0: status("IN_PROGRESS"), 7*turns + 7: status("COMPLETED")}
		for i := range turns {
			script[7*i+7] = fmt.Sprintf(`"turns":[{"index":%d,"text":%q}]`, i, strings.Repeat("word ", 30))
		}
		written := 0
		for _, w := range live(t, testPolicy(), script) {
			written += len(w.record.Call().Turns)
		}
		if written > 5*turns {
			t.Errorf("a call of %d turns wrote %d", turns, written)
		}
	}
}

func TestAnOutcomeWaitsAMomentOnlyForASecondReporter(t *testing.T) {
	ringing, busy := report(0, status("RINGING")), report(9, status("BUSY"))
	carrierRinging := report(0.04, status("RINGING"))
	for name, c := range map[string]struct {
		reports      []*pb.Report
		hurry, waits bool
	}{
		"one reporter, who repeats": {reports: []*pb.Report{ringing, ringing, busy}},
		"one outcome of two":        {reports: []*pb.Report{ringing, carrierRinging, busy}, waits: true},
		"a flush":                   {reports: []*pb.Report{ringing, carrierRinging, busy}, hurry: true},
		"both outcomes":             {reports: []*pb.Report{ringing, carrierRinging, busy, report(9.04, status("BUSY"))}},
		"the agent's own outcome":   {reports: []*pb.Report{ringing, carrierRinging, report(9, status("COMPLETED"))}},
	} {
		log := logAt(t, received, c.reports...)
		d := testPolicy().Decide(key, nil, log, received, c.hurry)
		if d.Write == c.waits || (c.waits && d.Wake.Sub(received) != 250*time.Millisecond) {
			t.Errorf("%s: write is %v, and the next look is at %v", name, d.Write, d.Wake)
		}
		if c.waits && !testPolicy().Decide(key, nil, log, d.Wake, false).Write {
			t.Errorf("%s: it is not written after the wait", name)
		}
	}
}
