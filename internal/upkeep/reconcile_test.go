package upkeep_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/cli"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// command runs the command line on the pair's stores.
func (p *pair) command(args ...string) (status int, output string) {
	var out bytes.Buffer
	status = cli.Run(p.t.Context(), append(args, "--postgres-url", p.pgURL, "--clickhouse-url", p.chURL), &cli.Terminal{Out: &out, Err: &out})
	return status, out.String()
}

func TestRepairMendsEveryKindOfDamage(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 30)
	p.ship()
	for i, damage := range []struct {
		shown      string
		statements []string
	}{
		{"the table facts is missing", []string{"DROP TABLE facts SYNC"}},
		{"the table counters is missing", []string{"DROP TABLE counters SYNC"}},
		{"the table count_facts is missing", []string{"DROP TABLE count_facts SYNC"}},
		{"the column facts.line is missing", []string{"ALTER TABLE facts DROP COLUMN line", "ALTER TABLE facts MODIFY COLUMN contact UInt8"}},
		{" -", []string{"TRUNCATE TABLE facts"}},
		{"counters", []string{"TRUNCATE TABLE counters"}},
		{" +", []string{"INSERT INTO facts SELECT * FROM facts"}},
		{"counters", []string{"INSERT INTO counters SELECT * FROM counters"}},
		{"values differ", []string{"ALTER TABLE facts UPDATE region = 'elsewhere' WHERE call_id = 'call-4'"}},
		{"counters", []string{"ALTER TABLE counters UPDATE latency_bins = ([1], [1]) WHERE tenant = 'acme' AND detailed"}},
		{"stranger", []string{"INSERT INTO facts SELECT * REPLACE ('stranger' AS tenant, started_at - INTERVAL 9 YEAR AS started_at) FROM facts WHERE sign > 0 LIMIT 1"}},
	} {
		p.exec(damage.statements...)
		// These wait in the outbox, where some of the damage keeps them.
		p.write(lateReport(i, march.Add(-time.Hour)))
		if status, out := p.command("reconcile"); status != 1 || !strings.Contains(out, damage.shown) {
			t.Fatalf("after %s, reconcile exits %d with:\n%s", damage.statements, status, out)
		}
		if status, out := p.command("reconcile", "--repair"); status != 0 {
			t.Fatalf("after %s, reconcile --repair exits %d with:\n%s", damage.statements, status, out)
		}
		// A merge must not bring back what was wrong.
		p.exec("OPTIMIZE TABLE facts FINAL")
		p.wantTotals(p.inRows())
	}
	if status, out := p.command("reconcile", "--json"); status != 0 || !strings.Contains(out, `"calls":30,"retired":0,"found":0`) {
		t.Fatalf("in the end, reconcile exits %d with:\n%s", status, out)
	}

	p.exec("DROP DATABASE " + p.scalar("SELECT currentDatabase()") + " SYNC")
	if check := p.reconcile(true); !check.Agrees() || check.Mended == 0 {
		t.Fatalf("after the database was dropped: %+v", check)
	}
	p.wantTotals(p.inRows())
}

func TestEveryFieldOfAFactIsCompared(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.keeper.SliceCalls = 1000
	var columns []struct {
		Name string `ch:"name"`
		Type string `ch:"type"`
	}
	p.must(p.ch.Select(t.Context(), &columns, "SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = 'facts' AND name NOT IN ('tenant', 'shipment')"))
	// Each column gets a tenant, whose one fact is wrong in that column alone.
	var reports []*pb.Report
	var changes, want []string
	for _, c := range columns {
		for _, r := range reportsOf(0, time.Hour) {
			r.Tenant = c.Name
			reports = append(reports, r)
		}
		other := fmt.Sprintf("ifNull(%s, 0) + 1", c.Name)
		switch {
		case strings.HasPrefix(c.Type, "Array"):
			other = "arrayReverse(" + c.Name + ")"
		case strings.HasPrefix(c.Type, "Map"):
			other = "mapFilter((k, v) -> k NOT IN ('z', 'score'), " + c.Name + ")"
		case strings.Contains(c.Type, "String"):
			other = "concat(" + c.Name + ", ' ')"
		case strings.Contains(c.Type, "DateTime"):
			other = "addMicroseconds(" + c.Name + ", 1)"
		case c.Type == "Bool":
			other = "NOT " + c.Name
		case c.Name == "sign":
			other = "-1"
		}
		changes = append(changes, fmt.Sprintf("if(tenant = '%s', CAST(%s, $$%s$$), %[1]s) AS %[1]s", c.Name, other, c.Type))
		want = append(want, c.Name)
	}
	p.write(reports...)
	p.ship()
	p.wantAgreement()
	p.exec("CREATE TABLE changed ENGINE = Memory AS SELECT * REPLACE ("+strings.Join(changes, ", ")+") FROM facts",
		"TRUNCATE TABLE facts", "INSERT INTO facts SELECT * FROM changed")
	for _, d := range p.reconcile(false).Differences {
		want = slices.DeleteFunc(want, func(name string) bool { return d.Part == records.PartFacts && d.Tenant == name })
	}
	if len(want) > 0 || len(columns) < 30 {
		t.Fatalf("of %d columns, changes to %v went unnoticed", len(columns), want)
	}
}

func TestLiveTrafficRaisesNoAlarmAndSurvivesRepair(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 50)
	stop := p.traffic(50)
	for range 2 {
		p.wantAgreement()
	}
	p.exec("ALTER TABLE facts UPDATE agent = 'nobody' WHERE tenant = 'acme'")
	if check := p.reconcile(true); !check.Agrees() || check.Mended == 0 {
		t.Fatalf("repair: %+v", check)
	}
	stop()
	p.wantAgreement()
	p.wantTotals(p.inRows())
}

func TestServersMendRecentDaysByThemselves(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	env := servertest.Run(t, func() server.Config { c := config; c.Upkeep.ReconcileEvery = 0; return c }())
	env.SendAndWait(&pb.Report{CallId: "today", Status: pb.Status_BUSY})
	p := pairOn(t, config.PostgresURL, config.ClickHouseURL)
	p.writeCalls(0, 3)
	p.ship()
	if last, err := p.store.LastCheck(t.Context()); last != nil || err != nil {
		t.Fatalf("before any check, the last is %+v, %v", last, err)
	}
	p.exec("TRUNCATE TABLE facts", "TRUNCATE TABLE counters")

	config.Upkeep.ReconcileEvery = 50 * time.Millisecond
	servertest.Run(t, config)
	servertest.Run(t, config)
	var last *records.Check
	testenv.Eventually(t, "a server has reconciled", func() bool {
		var err error
		last, err = p.store.LastCheck(t.Context())
		p.must(err)
		return last != nil
	})
	if !last.Agrees() || last.Calls != 1 || last.Mended == 0 {
		t.Fatalf("the last check is %+v", last)
	}
	p.wantTotals("1 0") // the old calls are not its business
}

func TestALatencyHalfwayBetweenTwoFloatsRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.write(&pb.Report{Tenant: "acme", CallId: "c", Status: pb.Status_COMPLETED, Turns: []*pb.Turn{{LatencyMs: new(128.00003814697266)}}})
	p.ship()
	p.wantAgreement()
}

func TestShippingGoesOnOnceADamagedBatchIsDeleted(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 3)
	conn, err := pgx.Connect(t.Context(), p.pgURL)
	p.must(err)
	defer conn.Close(t.Context())
	var id string
	p.must(conn.QueryRow(t.Context(), "UPDATE callfold.outbox SET body = 'damaged' RETURNING id::text").Scan(&id))
	if status, out := p.command("reconcile"); status == 0 || !strings.Contains(out, "batch "+id) {
		t.Fatalf("reconcile exited with %d and said %s", status, out)
	}
	_, err = conn.Exec(t.Context(), "DELETE FROM callfold.outbox")
	p.must(err)
	if status, out := p.command("reconcile", "--repair"); status != 0 {
		t.Fatalf("the repair exited with %d and said %s", status, out)
	}
	p.wantAgreement()
}
