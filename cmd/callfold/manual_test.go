package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/testenv"
)

// examples returns a page's blocks of one language as one text.
func examples(t *testing.T, page, language string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", page))
	if err != nil {
		t.Fatal(err)
	}
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		script.Write(block[1])
	}
	if script.Len() == 0 {
		t.Fatalf("%s has no %s example", page, language)
	}
	return script.String()
}

// notRun matches the lines that never end, take minutes, hold a placeholder, or reach outside the user's folder.
var notRun = regexp.MustCompile(`(?m)^.*(tail -F|go test|loadtest|\bID\b|\[--|/etc/|/var/|--no-wait|--table|--query).*$`)

// followsTheManual runs the pages' examples against a running dev. The guide to migrating, the clients'
// programs, and backup and restore have tests of their own.
func (u *user) followsTheManual() {
	t := u.t
	u.link(testenv.PostgresProgram(t, "psql"), "psql")
	u.write("reports.jsonl", examples(t, "docs/reports.md", "json"))
	u.write("metrics.yaml", examples(t, "docs/metrics.md", "yaml"))
	u.write("join.sql", examples(t, "docs/postgres.md", "sql"))
	u.write("callbacks.jsonl", `{"CallSid":"e1","Status":"busy","DateUpdated":"2026-11-05 13:30:00"}`)
	u.write("calls.csv", "id,Ref,Plan,status,start_time\n1,i1,gold,busy,2026-11-05T08:00:00Z\n")
	u.write("twilio-token.txt", strings.Repeat("0", 32))
	for _, page := range []struct{ name, prints string }{
		{"clients", `"accepted":1`}, {"api", `"connect_rate":null`}, {"metrics", "COMPLETED"}, {"providers", "/hooks/twilio/"},
		{"bi", "COMPLETED\t3"}, {"import", "1 added"}, {"erasure", ""},
	} {
		u.expect("source .callfold/env\n"+notRun.ReplaceAllString(examples(t, "docs/"+page.name+".md", "sh"), ""), page.prints)
	}
	u.expect(`source .callfold/env; psql -v ON_ERROR_STOP=1 "$CALLFOLD_POSTGRES_URL" -f join.sql`, "r-17")
	u.expect("callfold metrics apply metrics.yaml; callfold query booking_rate largest_order --json", `"booking_rate":0`)
}

func TestTheShellCompletesCommandsAndFlags(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.expect(`eval "$(SHELL=/bin/bash callfold completion)"; complete -p callfold`, "-C 'callfold' callfold")
	u.expect(`COMP_LINE='callfold reb' callfold; COMP_LINE='callfold calls list --camp' callfold`, "rebuild\n", "--campaign\n")
}
