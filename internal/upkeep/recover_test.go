package upkeep_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
)

// dieShipping makes a try that does what it likes, and never reports success. It returns what that try had read.
func (p *pair) dieShipping(do func(records.Shipment)) (read records.Shipment) {
	p.t.Helper()
	killed := errors.New("killed")
	_, err := p.store.Ship(p.t.Context(), 1000, func(_ context.Context, s records.Shipment) error {
		read = s
		do(s)
		return killed
	})
	if !errors.Is(err, killed) {
		p.t.Fatalf("the try ended with %v", err)
	}
	return read
}

func (p *pair) deliver(s records.Shipment, facts []call.Fact) error {
	return p.views.Live().Deliver(p.t.Context(), mviews.Shipment{ID: s.ID, Facts: facts}, s.Try)
}

// passWindow makes ClickHouse forget every shipment, now and from now on.
func (p *pair) passWindow() {
	p.exec("ALTER TABLE facts MODIFY SETTING non_replicated_deduplication_window = 0", "ALTER TABLE counters MODIFY SETTING non_replicated_deduplication_window = 0")
}

func TestATriedShipmentIsCompletedWhateverLanded(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 30)
	p.ship()
	p.passWindow()
	inApril := func(f call.Fact) bool { return f.Call.StartedAt.AsTime().Month() == time.April }
	for i, landed := range []func(records.Shipment){
		func(records.Shipment) {},
		func(s records.Shipment) { p.must(p.deliver(s, s.Facts)) },
		func(s records.Shipment) { p.must(p.deliver(s, slices.DeleteFunc(slices.Clone(s.Facts), inApril))) },
		// The facts and not the counters.
		func(s records.Shipment) {
			p.exec("ALTER TABLE counters ADD CONSTRAINT refuse CHECK tenant = ''")
			if p.deliver(s, s.Facts) == nil {
				t.Fatal("the counters took the shipment")
			}
			p.exec("ALTER TABLE counters DROP CONSTRAINT refuse")
		},
		// All of it, and merges have removed the rows that would show it.
		func(s records.Shipment) {
			p.must(p.deliver(s, s.Facts))
			p.exec("OPTIMIZE TABLE facts FINAL")
		},
	} {
		p.writeCalls(30+10*i, 40+10*i)
		for _, n := range []int{0, 1, 2, 3, 4, 5, 30 + 10*i} {
			p.write(lateReport(n, march.Add(time.Duration(40-i)*time.Hour)))
		}
		p.dieShipping(landed)
		p.ship()
		p.wantTotals(p.inRows())
	}
	p.wantAgreement()
}

func TestAShipperThatWakesLateIsFencedOff(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 20)
	stale := p.dieShipping(func(records.Shipment) {})
	p.ship()
	p.passWindow()
	if err := p.deliver(stale, stale.Facts); err == nil || !strings.Contains(err.Error(), "taken over") {
		t.Fatalf("the late insert gave %v", err)
	}
	p.wantTotals(p.inRows())

	// Nothing but the fence stood in its way.
	p.exec("TRUNCATE TABLE fences")
	p.must(p.deliver(stale, stale.Facts))
	if got := p.inFacts(); !strings.HasPrefix(got, "40 ") {
		t.Fatalf("without the fence, the facts hold %s", got)
	}
}

// It runs alone, since it looks for the one insert that ClickHouse is running.
func TestATakeoverWaitsForAnInsertThatIsStillRunning(t *testing.T) {
	p := newPair(t)
	p.passWindow()
	p.exec("ALTER TABLE facts ADD CONSTRAINT slow CHECK sleepEachRow(0.05) = 0 OR tenant = ''")
	p.writeCalls(0, 10)
	first := make(chan error, 1)
	p.dieShipping(func(s records.Shipment) {
		go func() { first <- p.deliver(s, s.Facts) }()
		for len(first) == 0 && p.scalar("SELECT count() FROM system.processes WHERE query_kind = 'Insert' AND elapsed > 0.1") == "0" {
		}
	})
	p.ship()
	t.Log("the first try ended with:", <-first) // it has either landed or been fenced off
	p.wantTotals(p.inRows())
}

func TestWithinTheWindowARepeatIsDropped(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.writeCalls(0, 20)
	p.dieShipping(func(s records.Shipment) {
		p.must(p.deliver(s, s.Facts))
		p.must(p.deliver(s, s.Facts))
	})
	p.wantTotals(p.inRows())
}
