package upkeep_test

import (
	"context"
	"errors"
	"strings"
	"testing"
)

// interruptRebuild starts a rebuild, and stops it after its first slice.
func (p *pair) interruptRebuild() {
	p.t.Helper()
	ctx, cancel := context.WithCancel(p.t.Context())
	defer cancel()
	p.keeper.Progress = func(int64, int64) { cancel() }
	if _, err := p.keeper.Rebuild(ctx); !errors.Is(err, context.Canceled) {
		p.t.Fatalf("the interrupted rebuild ended with %v", err)
	}
	p.keeper.Progress = nil
}

func (p *pair) wantNoRebuild() {
	p.t.Helper()
	state, err := p.store.UpkeepState(p.t.Context())
	p.must(err)
	left := p.scalar("SELECT groupArray(name) FROM system.tables WHERE database = currentDatabase() AND match(name, '^(rebuild|model)_')")
	if left != "[]" || !state.RebuiltUntil.IsZero() {
		p.t.Fatalf("left behind: the tables %s and the state %+v", left, state)
	}
}

func TestRebuildResumesBesideLiveTraffic(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 90)
	p.ship()
	p.exec("INSERT INTO facts SELECT * FROM facts", "INSERT INTO facts SELECT * REPLACE (started_at - INTERVAL 1 YEAR AS started_at) FROM facts LIMIT 1")
	p.interruptRebuild()
	// What a run leaves that is killed halfway through a slice.
	p.exec("INSERT INTO rebuild_facts SELECT * FROM facts ORDER BY started_at DESC LIMIT 5")
	// Calls that it has copied change while it is not running, and calls move across the point that it has reached.
	p.write(lateReport(1, march), lateReport(2, march), lateReport(3, march))
	p.ship()

	stop := p.traffic(90)
	var last, total int64
	p.keeper.Progress = func(d, t int64) { last, total = d, t }
	result, err := p.keeper.Rebuild(t.Context())
	p.must(err)
	stop()
	if result.ResumedAt.IsZero() || last != result.Calls || total < last {
		t.Fatalf("the rebuild gave %+v, and its progress ended at %d of %d", result, last, total)
	}
	p.wantAgreement()
	p.wantTotals(p.inRows())
	p.wantNoRebuild()
}

func TestAnAbandonedRebuildStopsNothing(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 60)
	p.interruptRebuild()
	if status, out := p.command("rebuild", "--abort"); status != 0 {
		t.Fatalf("rebuild --abort exits %d with:\n%s", status, out)
	}
	p.wantNoRebuild()

	p.interruptRebuild()
	p.exec("DROP TABLE rebuild_facts SYNC")
	p.write(lateReport(1, march))
	p.ship()
	p.exec("DROP TABLE facts SYNC", "DROP TABLE counters SYNC")
	if status, out := p.command("rebuild"); status != 0 || !strings.Contains(out, "Rebuilt 60 calls") {
		t.Fatalf("rebuild exits %d with:\n%s", status, out)
	}
	p.writeCalls(60, 70)
	p.ship()
	p.wantTotals(p.inRows())
}
