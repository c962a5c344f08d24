package inspect_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/internal/inspect"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func readEstimate(t *testing.T, out string) (e inspect.Estimate) {
	t.Helper()
	if err := json.Unmarshal([]byte(out), &e); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return e
}

func TestEstimateMeasuresWhatPgoutputSends(t *testing.T) {
	db := connect(t, testenv.Postgres(t))
	const table = `"Call: ""Log"""`
	db.exec(`CREATE TABLE `+table+` (id int, part int, "State" text, "a [b]: c" text, tags text[], ok bool, bits bit(3), cost numeric, body text,
			twice int GENERATED ALWAYS AS (2 * id) STORED, PRIMARY KEY (id, part)) PARTITION BY LIST (part)`,
		"CREATE TABLE plain PARTITION OF "+table+" FOR VALUES IN (1)", "CREATE TABLE whole PARTITION OF "+table+" FOR VALUES IN (2)",
		"ALTER TABLE whole REPLICA IDENTITY FULL", "CREATE TABLE other (note text)", "CREATE PUBLICATION p FOR TABLE "+table,
		"INSERT INTO plain (id, part) VALUES (0, 1)")
	sent := db.capture("p")
	stop := newShell(t, "CALLFOLD_SOURCE_URL="+db.url).watch("callfold estimate --json --status-column State --status hungup=COMPLETED --table '" + table + "'")
	db.exec(
		"INSERT INTO "+table+` SELECT 1, part, 'Queued', E'it''s '''' \n new-tuple: नमस्ते\\''', '{a,"b c"}', true, '101', 1.50, '`+bulky()+`' FROM generate_series(1, 2) part`,
		"INSERT INTO other VALUES ('table public.plain: INSERT:')",
		"UPDATE "+table+` SET "State" = 'on hold', ok = false, "a [b]: c" = ''`,
		"BEGIN; DELETE FROM plain; ROLLBACK",
		"UPDATE "+table+` SET "State" = 'hungup', "a [b]: c" = 'null', cost = NULL`,
		"UPDATE plain SET id = 5 WHERE id = 0", "DELETE FROM "+table, "TRUNCATE plain")
	e := readEstimate(t, stop(os.Interrupt))
	if _, want := sent(); e.Seen != want {
		t.Errorf("measured %+v; pgoutput sent %+v", e.Seen, want)
	}
	if e.Inserts != 2 || e.Calls != 2 || e.Today.Changes != 8 || e.Holes != 2 || !slices.Equal(e.UnknownStatuses, []string{"on hold"}) {
		t.Errorf("%+v", e)
	}
}

func TestEstimatePredictsWhatCallfoldSends(t *testing.T) {
	config := servertest.Config(t)
	env, db := servertest.Run(t, config), connect(t, config.PostgresURL)
	db.exec("CREATE TABLE calls (id text PRIMARY KEY, status text, transcript text, agent_config jsonb)")
	sent := db.capture("callfold")
	stop := newShell(t, "CALLFOLD_POSTGRES_URL="+db.url).watch("callfold estimate --json --table calls")
	transcript, prompt := bulky(), bulky()
	for i := range 5 {
		id := fmt.Sprint("c", i)
		db.exec("INSERT INTO calls VALUES ('"+id+`', 'queued', NULL, '{"prompt":"`+prompt+`"}')`,
			"UPDATE calls SET status = 'in-progress' WHERE id = '"+id+"'",
			"UPDATE calls SET status = 'completed', transcript = '"+transcript+"' WHERE id = '"+id+"'")
		env.SendAndWait(&pb.Report{CallId: id, Status: pb.Status_QUEUED, AgentConfig: must(structpb.NewStruct(map[string]any{"prompt": prompt}))},
			&pb.Report{CallId: id, Status: pb.Status_IN_PROGRESS}, &pb.Report{CallId: id, Status: pb.Status_COMPLETED, Transcript: transcript})
	}
	predicted := readEstimate(t, stop(os.Interrupt)).Callfold
	if _, actual := sent(); predicted.Changes != actual.Changes || predicted.Bytes < actual.Bytes || predicted.Bytes > actual.Bytes*21/20 {
		t.Errorf("predicted %+v; callfold sent %+v", predicted, actual)
	}
}

func TestEstimateLeavesNothingBehind(t *testing.T) {
	db := connect(t, testenv.Postgres(t))
	db.exec("CREATE TABLE calls (id int PRIMARY KEY, status text)", "INSERT INTO calls VALUES (1, 'queued')")
	const slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"
	state := func() string {
		return db.text(`SELECT (` + slots + `), (SELECT count(*) FROM pg_stat_activity WHERE application_name = 'callfold estimate'),
			(SELECT count(*) FROM pg_publication), (SELECT count(*) FROM pg_class), (SELECT array_agg((xmin, calls)) FROM calls),
			(SELECT xmin FROM pg_class WHERE oid = 'calls'::regclass)`)
	}
	before, sh := state(), newShell(t, "CALLFOLD_SOURCE_URL="+db.url)
	expectClean := func(when string) {
		t.Helper()
		testenv.Eventually(t, "all to be as it was "+when, func() bool { return state() == before })
	}

	if status, _, log := run(t, "estimate", "--source-url", db.url, "--table", "calls", "--for", "10ms"); status != 1 || !strings.Contains(log, "watch for longer") {
		t.Errorf("an idle table gave %d: %s", status, log)
	}
	expectClean("after its time was up")

	stop := sh.watch("callfold estimate --table calls")
	if db.text(slots) != "(1)" {
		t.Fatal("there is no slot to leave behind")
	}
	stop(os.Kill)
	expectClean("after a kill while watching")

	// A slot is not ready until the transactions before it have ended.
	connect(t, db.url).exec("BEGIN", "SELECT pg_current_xact_id()")
	waiting := sh.command("exec callfold estimate --table calls")
	if err := waiting.Start(); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "a slot that waits", func() bool { return db.text(slots) == "(1)" })
	_, _ = waiting.Process.Kill(), waiting.Wait()
	expectClean("after a kill while waiting")
}

func TestEstimateNamesWhatItNeeds(t *testing.T) {
	db := connect(t, testenv.Postgres(t))
	db.exec("CREATE TABLE calls (id int, status text)", "CREATE VIEW recent AS TABLE calls")
	_, plainURL := db.newRole()
	for args, want := range map[string]string{
		"--table nothing": `"nothing" does not exist`, "--table recent": "sends no changes", "--table calls": "--id-column",
		"--table calls --status-column state": "--status-column", "--table calls --for 0s": "--for", "--table calls --status a=b": "there is no status",
		"--table calls --id-column id --source-url " + plainURL: "REPLICATION",
	} {
		if status, _, log := run(t, append([]string{"estimate", "--postgres-url", db.url}, strings.Fields(args)...)...); status != 1 || !strings.Contains(log, want) {
			t.Errorf("%s gave %d: %s", args, status, log)
		}
	}
}
