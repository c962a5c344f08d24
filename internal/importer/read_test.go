package importer_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/importer"
)

// read returns a line for each call and each bad row of a file, or the error that stopped it.
func read(t *testing.T, file string, opts importer.Options) string {
	t.Helper()
	source, err := importer.OpenFile("test", strings.NewReader(file), opts)
	if err != nil {
		return err.Error()
	}
	var lines []string
	calls, _, err := source.Preview(t.Context(), 0, func(bad *importer.BadRow) { lines = append(lines, bad.Place) })
	if err != nil {
		return err.Error()
	}
	for _, c := range calls {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(c.CallId, c.Status, c.StartedAt.AsTime().Format(time.DateTime), c.GetTalkSeconds(), c.Cost)))
	}
	return strings.Join(lines, "\n")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const header = "call_id,status,started_at,talk_seconds,cost\n"
	const want = "a COMPLETED 2026-04-03 09:30:00 1265.5 0.125\nb NO_ANSWER 2026-04-13 22:00:00 0"
	for name, file := range map[string]string{
		"clean": header + "a,COMPLETED,2026-04-03T09:30:00Z,1265.5,0.125\nb,NO_ANSWER,2026-04-13T22:00:00Z,30,\n",
		"a German spreadsheet": "\ufeffAnrufe im April;;;;\r\n\r\nCall ID;Status;Start Time;Duration;Cost\r\n" +
			"a;Completed;03.04.2026 09:30;1.265,5;0,125 €\r\n;;;;\r\nb;No answer;13.04.2026 22:00;0;\r\nTotal;;;1.265,5;0,125\r\n",
		"a later row settles the order": header + "a,done,4/3/26 9:30 AM,\"1,265.5\",$0.125\nb,missed,4/13/26 10:00 PM,,NULL",
		"names, offsets and clocks":     header + `a,completed,"Fri, 03 Apr 2026 15:00:00 +0530",21:05.5,.125` + "\nb,no-answer,April 13th 2026 6:00pm -04:00,n/a,\n",
		"counts, and CR line ends":      strings.ReplaceAll(header+"a,completed,1775208600000,21m 5.5s,1.25e-1\nb,noanswer,46125.916666667,0,\n", "\n", "\r"),
		"date and time apart":           "id\tdate\ttime\tstate\tduration_ms\tprice\na\t2026/04/03\t09:30:00\tended\t1265500\t0.125\nb\t2026/04/13\t22:00\tunanswered\t\t\n",
		"an export, padded and with other times": "call_id, status, talk_seconds, cost, labels, timeline\n" +
			`a, COMPLETED, 1265.5, 0.125, ,"[{""status"":""DIALING"",""at"":""2026-04-03 09:30:00+0000""},{""status"":""COMPLETED"",""at"":""2026-04-03 10:00""}]"` + "\n" +
			`b, NO_ANSWER, , , ,"[{""status"":""NO_ANSWER"",""at"":""2026-04-13T22:00:00Z""}]"`,
		"JSON Lines": `{"callId":"a","status":"completed","startedAt":1775208600,"duration":1265.5,"cost":0.125}` + "\n\n" +
			`{"callId":"b","status":"no_answer","startedAt":"2026-04-13 22:00:00+00","cost":null}`,
		"a JSON array": `[{"id":"a","status":"completed","ended_at":"2026-04-03T09:51:05.5Z","duration":"1265.5","cost":"0.125"},
			{"id":"b","status":"no_answer","ended_at":"2026-04-13T22:00:00Z"}]`,
	} {
		if got := read(t, file, importer.Options{Zone: time.UTC}); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestADoubtNamesTheFlagThatSettlesIt(t *testing.T) {
	const header = "call_id;status;started_at;talk_seconds;agent\n"
	for _, c := range []struct {
		file, flag string
		opts       importer.Options
		want       string
	}{
		{header + "a;done;2026-04-03 09:30:00;5;", "--tz", importer.Options{Zone: time.FixedZone("", 3600)}, "2026-04-03 08:30:00"},
		{header + "a;done;03/04/2026 09:30Z;5;", "--date-order", importer.Options{DateOrder: "mdy"}, "2026-03-04"},
		{header + "a;done;2026-04-03T09:30:00Z;1.250;", "--decimal", importer.Options{Decimal: "comma"}, " 1250"},
		{header + "a;done;2026-04-03T09:30:00Z;5;Ren\xe9", "--encoding", importer.Options{Encoding: "latin1"}, "COMPLETED"},
		{"ref,status,at\na,done,2026-04-03T09:30:00Z", "--map call_id", importer.Options{Map: map[string]string{"call_id": "REF"}}, "a COMPLETED"},
		{"id,at\na,2026-04-03T09:30:00Z", "--set status", importer.Options{Set: map[string]string{"status": "busy"}}, "a BUSY"},
		{"tenant,id,status,at\nx,a,done,1775208600\ny,b,done,1775208600", "leave out --tenant", importer.Options{}, "b COMPLETED"},
	} {
		if got := read(t, c.file, importer.Options{Tenant: "x"}); !strings.Contains(got, c.flag) {
			t.Errorf("without %s: %s", c.flag, got)
		}
		if got := read(t, c.file, c.opts); !strings.Contains(got, c.want) {
			t.Errorf("with %s: %s", c.flag, got)
		}
	}
}

func TestABadRowCostsOnlyItself(t *testing.T) {
	got := read(t, `call_id,status,at,summary
a,busy,1775208600,"never closed
b,busy,1775208601,"two
lines"
c,unheard of,1775208602,
d,busy,31/02/2026 10:00Z,
e,busy
f,busy,1775208603,5" disk
1.23457E+15,busy,1775208604,
`, importer.Options{})
	if want := "line 2\nline 5\nline 6\nline 7\nline 9\nb BUSY 2026-04-03 09:30:01 0\nf BUSY 2026-04-03 09:30:03 0"; got != want {
		t.Error(got)
	}
}

func TestAPhoneNumberLosesTheFractionThatADataFrameGaveIt(t *testing.T) {
	source := must(importer.OpenFile("calls.csv", strings.NewReader("id,status,at,to\n1.0,busy,1775208600,14155550111.0"), importer.Options{}))(t)
	if calls, _, err := source.Preview(t.Context(), 0, nil); err != nil || calls[0].To != "14155550111" || calls[0].CallId != "1.0" {
		t.Error(calls, err)
	}
}

func TestAsteriskRowsOfOneLinkedIDAreOneCall(t *testing.T) {
	cdr := func(answer, end string, billsec int, disposition, unique, linked string) string {
		return fmt.Sprintf(`"","100","200","in","""A, B"" <100>","SIP/a","","Dial","SIP/b,30","2026-04-03 15:00:00",%s,"2026-04-03 %s",9,%d,%q,"BILLING",%q,"","",%q,1`+"\n",
			answer, end, billsec, disposition, unique, linked)
	}
	const answer, first, second = `"2026-04-03 15:00:05"`, "1775208600.1", "1775208600.5"
	file := cdr("", "15:00:05", 0, "NO ANSWER", "1775208600.2", first) + cdr(answer, "15:00:20", 15, "NO ANSWER", second, second) +
		cdr(answer, "15:00:45", 40, "ANSWERED", first, first) + cdr(answer, "15:00:20", 0, "ANSWERED", second, second)
	// The ids hold Unix times, which show that these clocks are five and a half hours ahead.
	for _, title := range []string{"", "April" + strings.Repeat(",", 20) + "\n"} {
		if got := read(t, title+file, importer.Options{Format: "asterisk"}); got != first+" COMPLETED 2026-04-03 09:30:00 40\n"+second+" NO_ANSWER 2026-04-03 09:30:00 0" {
			t.Error(got)
		}
	}
	if got := read(t, strings.ReplaceAll(file, second, "1.7752086005E+09"), importer.Options{Format: "asterisk"}); !strings.Contains(got, "spreadsheet") {
		t.Error(got)
	}
}
