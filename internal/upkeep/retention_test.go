package upkeep_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	"github.com/callfold/callfold/internal/upkeep"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const days = 24 * time.Hour

func (p *pair) retain(keep upkeep.Retention) {
	p.t.Helper()
	p.must(p.keeper.Retain(p.t.Context(), keep, p.now))
}

func (p *pair) wantRows(want string) {
	p.t.Helper()
	if got := p.pgScalar("SELECT count(*) FROM callfold.calls"); got != want {
		p.t.Fatalf("PostgreSQL has %s rows, want %s", got, want)
	}
}

// halfRetired has 30 calls that were written in April and dropped, and 20 of the same days that were
// written in July. It returns the totals of all 50.
func halfRetired(t *testing.T) (*pair, string) {
	p := newPair(t)
	p.writeCalls(0, 30)
	p.write(lateReport(0, march.Add(-days)))
	p.now = p.now.AddDate(0, 3, 0)
	p.writeCalls(30, 50)
	all := p.inRows()
	p.ship()
	// ClickHouse is about to be the only one to know, so it has to be mended first.
	p.exec("DELETE FROM facts WHERE call_id = 'call-2'")
	p.retain(upkeep.Retention{Calls: 30 * days})
	p.wantRows("20")
	p.wantTotals(all)
	return p, all
}

func TestRetentionKeepsAMonthWithACallThatHasNoOutcome(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 5)
	open := reportsOf(6, days)
	p.write(open[:len(open)-1]...)
	p.now = p.now.AddDate(0, 3, 0)
	p.retain(upkeep.Retention{Calls: 30 * days})
	p.wantRows("6")
	april := records.MonthOf(march.AddDate(0, 0, 5))
	marked, err := p.store.MarkMonth(t.Context(), april, records.ChangeCursor{})
	p.must(err)
	if err := p.store.DropMonth(t.Context(), april, marked); err == nil {
		t.Fatal("the store dropped an open call")
	}
	p.write(open[len(open)-1])
	if err := p.store.DropMonth(t.Context(), april, marked); err == nil {
		t.Fatal("the store dropped a call that changed after it was marked")
	}

	all := p.inRows()
	p.retain(upkeep.Retention{})
	p.retain(upkeep.Retention{Calls: 70 * days}) // April ended 64 days ago
	p.wantRows("6")
	p.retain(upkeep.Retention{Calls: 60 * days})
	p.wantRows("0")
	p.wantTotals(all)
}

func TestRepairKeepsWhatOnlyClickHouseHolds(t *testing.T) {
	t.Parallel()
	p, all := halfRetired(t)
	if check := p.wantAgreement(); check.Calls != 20 || check.Retired != 30 {
		t.Fatalf("the check is %+v", check)
	}
	for _, damage := range []string{"DELETE FROM facts WHERE call_id LIKE 'call-4_'", "INSERT INTO facts SELECT * FROM facts", "TRUNCATE TABLE counters"} {
		p.exec(damage)
		if check := p.reconcile(true); !check.Agrees() || check.Mended == 0 {
			t.Fatalf("after %s: %+v", damage, check)
		}
		p.wantTotals(all)
	}

	// Now the counters are the last trace of the 30.
	p.exec("TRUNCATE TABLE facts")
	check := p.reconcile(true)
	if check.Agrees() || slices.ContainsFunc(check.Differences, func(d records.Difference) bool { return d.Mended == (d.Part == records.PartRetired) }) {
		t.Fatalf("with retired facts lost: %+v", check)
	}
	if facts, counters := p.inFacts(), p.inCounters(); facts != p.inRows() || counters != all {
		t.Fatalf("the facts hold %s and the counters %s, want %s and %s", facts, counters, p.inRows(), all)
	}
}

func TestRebuildKeepsWhatOnlyClickHouseHolds(t *testing.T) {
	t.Parallel()
	p, all := halfRetired(t)
	p.exec("INSERT INTO facts SELECT * FROM facts")
	result, err := p.keeper.Rebuild(t.Context())
	if err != nil || result.Calls != 20 || result.Retired != 30 {
		t.Fatalf("the rebuild gave %+v, %v", result, err)
	}
	p.wantTotals(all)

	p.exec("TRUNCATE TABLE facts")
	if result, err = p.keeper.Rebuild(t.Context()); err != nil || result.CarriedDays == 0 || p.inCounters() != all {
		t.Fatalf("with retired facts lost, the rebuild gave %+v, %v, and counters of %s, want %s", result, err, p.inCounters(), all)
	}
}

func TestALateReportDoesNotCountARetiredCallAgain(t *testing.T) {
	t.Parallel()
	p, all := halfRetired(t)
	p.writeCalls(0, 10) // a replay
	// Nothing in this one says that the call is old.
	p.write(&pb.Report{Tenant: tenants[12%len(tenants)], CallId: "call-12", Status: pb.Status_FAILED})
	p.ship()
	p.write(lateReport(4, march))
	p.wantRows("31")
	p.wantAgreement()
	p.wantTotals(all)

	_, err := p.keeper.Rebuild(t.Context())
	p.must(err)
	p.wantTotals(all)

	// Nor does it matter when the new rows are dropped in their turn.
	p.now = p.now.AddDate(0, 3, 0)
	p.retain(upkeep.Retention{Calls: 30 * days})
	p.wantRows("0")
	p.wantAgreement()
	p.wantTotals(all)
}

func TestClickHouseExpiresOnItsOwnSchedule(t *testing.T) {
	t.Parallel()
	p, _ := halfRetired(t)
	april := p.scalar("SELECT concat(sum(sign), ' ', toInt64(sum(ifNull(cost, 0) * sign) * 1000000000)) FROM facts WHERE started_at >= '2025-04-01'")
	inMarch := p.scalar("SELECT max(toUInt32(substring(call_id, 6))) FROM facts WHERE started_at < '2025-04-01'")
	p.retain(upkeep.Retention{Metrics: 80 * days})
	p.wantRows("20")
	p.wantTotals(april)
	if marks := p.pgScalar("SELECT count(*) FROM callfold.retired_calls WHERE started_at < '2025-04-01T00:00:00Z'"); marks != "0" {
		t.Fatalf("%s marks outlived their facts", marks)
	}

	// Neither a revision of an expired call, nor a repair, nor a rebuild brings it back.
	n, err := strconv.Atoi(inMarch)
	p.must(err)
	p.write(lateReport(n, march))
	if check := p.reconcile(true); check.Found > 0 {
		t.Fatalf("the check is %+v", check)
	}
	_, err = p.keeper.Rebuild(t.Context())
	p.must(err)
	p.wantTotals(april)
}

func TestAServerAppliesRetentionOnlyIfAsked(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t)
	if config.Retention != (server.RetentionConfig{}) {
		t.Fatalf("by default, retention is %+v", config.Retention)
	}
	config.Retention.KeepCallsDays = -1
	if _, err := server.New(t.Context(), config); err == nil || !strings.Contains(err.Error(), "--keep-calls-days") {
		t.Fatalf("a negative time gave %v", err)
	}
	p := pairOn(t, config.PostgresURL, config.ClickHouseURL)
	p.writeCalls(0, 5)
	all := p.inRows()
	config.Retention.KeepCallsDays = 30
	servertest.Run(t, config)
	testenv.Eventually(t, "the old rows are dropped", func() bool { return p.inRows() == "0 0" })
	p.wantTotals(all)
}
