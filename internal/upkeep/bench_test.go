package upkeep_test

import (
	"flag"
	"testing"

	"github.com/callfold/callfold/internal/upkeep"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var benchCalls = flag.Int("calls", 300_000, "how many calls BenchmarkUpkeep stores")

func (p *pair) load(calls int) {
	const batch = 2000
	for first := 0; first < calls; first += batch {
		var reports []*pb.Report
		for n := first; n < min(first+batch, calls); n++ {
			reports = append(reports, reportsOf(n, 10*days)...)
		}
		p.write(reports...)
	}
	p.ship()
}

// BenchmarkUpkeep times each job over ten days of calls, half of them with a conversation.
func BenchmarkUpkeep(b *testing.B) {
	p := newPair(b)
	p.keeper.SliceCalls = upkeep.DefaultSliceCalls
	p.now = march.Add(11 * days)
	p.load(*benchCalls)
	for _, job := range []struct {
		name string
		run  func() (longestPauseMs int64)
	}{
		{"reconcile", func() int64 { return p.wantAgreement().LongestPauseMs }},
		{"repair", func() int64 {
			p.exec("TRUNCATE TABLE facts", "TRUNCATE TABLE counters")
			return p.reconcile(true).LongestPauseMs
		}},
		{"rebuild", func() int64 {
			result, err := p.keeper.Rebuild(b.Context())
			p.must(err)
			return result.LongestPauseMs
		}},
	} {
		b.Run(job.name, func(b *testing.B) {
			var pause int64
			for b.Loop() {
				pause = max(pause, job.run())
			}
			b.ReportMetric(float64(b.N**benchCalls)/b.Elapsed().Seconds(), "calls/s")
			b.ReportMetric(float64(pause), "ms-longest-pause")
		})
	}
	p.wantTotals(p.inRows())
}
