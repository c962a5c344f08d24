package inspect_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/callfold/callfold/internal/server/servertest"
)

// TestGuide runs every block of the guide in order, beside an application that goes on taking calls.
func TestGuide(t *testing.T) {
	config := servertest.Config(t)
	db := connect(t, config.PostgresURL)
	blocks := regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/migrating.md"))), -1)
	next := func(language string) string {
		t.Helper()
		if len(blocks) == 0 || blocks[0][1] != language {
			t.Fatalf("the guide's next block is not %s: %q", language, blocks)
		}
		block := blocks[0][2]
		blocks = blocks[1:]
		return block
	}
	expect := func(text string, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(text) {
				t.Fatalf("no %q in:\n%s", pattern, text)
			}
		}
	}
	// The application as it was: a call is an insert and four updates, and then is billed.
	transcript := bulky()
	update := func(id, set string) string { return "UPDATE call_records SET " + set + " WHERE call_id = '" + id + "'" }
	begin := func(id string) {
		db.exec("INSERT INTO call_records (call_id, customer_id, created_at) VALUES ('"+id+"', 3, now() - interval '1 min')",
			update(id, "status = 'ringing'"), update(id, "status = 'in_progress', answered_at = now() - interval '50 s'"))
	}
	end := func(id string) {
		db.exec(update(id, "transcript = '"+transcript+"'"),
			update(id, "status = 'completed', ended_at = answered_at + interval '40 s', duration_seconds = 40, cost = 0.03"),
			"INSERT INTO invoice_lines VALUES ('"+id+"', 0.05)")
	}

	db.exec(next("sql"), `INSERT INTO call_records
		SELECT 'old-' || n, n % 5, at, (ARRAY['completed', 'no_answer', 'busy'])[1 + n % 3], answered, at + (10 + n) * interval '1 s',
			CASE WHEN n % 3 = 0 THEN n END, CASE WHEN n % 3 = 0 THEN n * 0.001 END, CASE WHEN n % 3 = 0 THEN 'hello ' || n END
		FROM generate_series(1, 300) n, LATERAL (SELECT timestamptz '2026-10-30 00:00Z' + n * interval '17 min') a (at),
			LATERAL (SELECT CASE WHEN n % 3 = 0 THEN at + interval '10 s' END) b (answered)`,
		"INSERT INTO invoice_lines SELECT call_id, 2 * cost FROM call_records WHERE cost > 0")

	stop := newShell(t, "CALLFOLD_SOURCE_URL="+db.url).watch(next("sh"))
	for i := range 3 {
		begin(fmt.Sprint("watched-", i))
		end(fmt.Sprint("watched-", i))
	}
	begin("straddling")
	estimate := stop(os.Interrupt)
	t.Log(estimate)
	expect(estimate, `3 calls were seen.* 1 had not ended`, `row changes +5\.00 +1\.00 +-80%`, `3 updates left a large value out`)

	env := servertest.Run(t, config)
	sh := newShell(t, "CALLFOLD_POSTGRES_URL="+db.url, "CALLFOLD_CLICKHOUSE_URL="+config.ClickHouseURL, "CALLFOLD_REDIS_URL="+config.RedisURL,
		"CALLFOLD_REDIS_PREFIX="+config.RedisPrefix, "CALLFOLD_ADDR="+env.Server.Addr(), "CALLFOLD_API_KEY="+env.Key)
	expect(sh.run(next("sh")), "303 added")
	end("straddling") // after the backfill, and before the application reports

	db.exec(next("sql"))
	sh.run(next("sh"))

	compare := next("sh")
	_, verify, _ := strings.Cut(compare, "\n")
	if out, err := sh.command(verify).CombinedOutput(); err == nil || !strings.Contains(string(out), `"straddling" is not in callfold`) {
		t.Fatalf("the gap went unnoticed: %v\n%s", err, out)
	}
	expect(sh.run(compare), ": 1 added", `2026-11-05 +1 / 1 +1 / 1 +71 / 71 +0.048 / 0.048 +same`)

	db.exec(next("sql"))
	const everyRow = `SELECT call_id, customer_id, created_at, status, answered_at, ended_at, duration_seconds, trim_scale(cost), md5(transcript)
		FROM %s ORDER BY call_id`
	if old, view := db.text(fmt.Sprintf(everyRow, "call_records")), db.text(fmt.Sprintf(everyRow, "call_details")); old != view {
		t.Fatalf("the table has:\n%.1000s\nand the view:\n%.1000s", old, view)
	}
	report := next("sql")
	before := db.text(strings.Replace(report, "call_details", "call_records", 1))
	if got := db.text(report); got != before {
		t.Fatalf("the report was:\n%s\nand is:\n%s", before, got)
	}

	own, ours := db.capture("warehouse"), db.capture("callfold")
	db.exec(next("sql"))
	expect(db.text("SELECT status FROM call_details WHERE call_id = 'r-18'"), "queued")
	sh.run(next("sh"))
	if _, v := own(); v.Changes != 2 {
		t.Errorf("a call and its invoice line sent %d changes", v.Changes)
	}
	if _, v := ours(); v.Changes != 1 {
		t.Errorf("callfold sent %d changes for a call", v.Changes)
	}

	db.exec(next("sql"))
	if got, want := db.text(report), strings.Replace(before, "(7,1,71,)", "(7,2,101,0.10)", 1); got != want || want == before {
		t.Errorf("after pruning the report is:\n%s\nwant:\n%s", got, want)
	}
	if _, err := db.conn.Exec(t.Context(), "INSERT INTO invoice_lines VALUES ('never-made', 1)"); err == nil || !strings.Contains(err.Error(), "23503") {
		t.Errorf("the foreign key no longer holds: %v", err)
	}
	expect(sh.run("callfold query calls --json"), `"calls":306\b`)

	// The tests' PostgreSQL does not sync, which is all that should be wrong.
	out, _ := sh.command(next("sh")).CombinedOutput()
	t.Logf("%s", out)
	expect(string(out), `Redis [\d.]+: nothing to change`, `ClickHouse [\d.]+: nothing to change`, "fsync is off", "problems found: 1\n")
	if strings.Contains(string(out), "toast") || len(blocks) > 0 {
		t.Errorf("the doctor ends with:\n%s\nand these blocks were not run: %q", out, blocks)
	}
}
