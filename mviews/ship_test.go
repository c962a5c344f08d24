package mviews

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/testenv"
)

func TestARepeatedShipmentChangesNothing(t *testing.T) {
	t.Parallel()
	s, r := newStore(t), rand.New(rand.NewPCG(1, 1))
	shipment := Shipment{ID: uuid.New()}
	for i := range 300 {
		shipment.Facts = append(shipment.Facts, randomFact(r, "acme", fmt.Sprint(i), time.Date(2026, time.Month(1+i%3), 1, 0, i, 0, 0, time.UTC)))
	}
	send := func(want string) {
		t.Helper()
		if err := s.Live().Deliver(t.Context(), shipment, 1); err != nil {
			t.Fatal(err)
		}
		got := scalar(t, s, "SELECT (SELECT sum(sign) FROM facts), groupArray(n) FROM (SELECT sum(n_calls) AS n FROM counters GROUP BY detailed, daily)")
		if got != want {
			t.Fatalf("facts and the four rollups hold %s, want %s", got, want)
		}
	}
	exec := func(sql string) {
		t.Helper()
		if err := s.conn.Exec(t.Context(), sql); err != nil {
			t.Fatal(err)
		}
	}
	// The first try reaches the facts alone, as when ClickHouse dies halfway.
	exec("DETACH TABLE count_facts")
	send("(300,[])")
	exec("ATTACH TABLE count_facts")
	send("(300,[300,300,300,300])")
	send("(300,[300,300,300,300])")
	shipment.ID = uuid.New()
	send("(600,[600,600,600,600])")
}

func TestExtremeCallsAreStoredAndTakenBackExactly(t *testing.T) {
	t.Parallel()
	s, month := newStore(t), (30 * 24 * time.Hour).Seconds()
	f := randomFact(rand.New(rand.NewPCG(1, 2)), "acme", "c", time.Date(1999, 12, 2, 0, 0, 0, 1000, time.UTC))
	f.Call.Cost, f.Call.TalkSeconds, f.Call.BilledSeconds = "-999999999999999.999999999", &month, &month
	f.Call.Numbers = map[string]float64{"max": math.MaxFloat64, "min": math.SmallestNonzeroFloat64}
	f.Latencies, f.Contact = []float32{0, float32(math.Copysign(0, -1)), math.SmallestNonzeroFloat32, float32(month * 1000)}, math.MaxUint64
	for i := range 1000 {
		f.Call.Labels[fmt.Sprint(i)] = strings.Repeat("न", 85)
	}
	ship(t, s, f)
	const sums = "SELECT sum(n_calls), toString(sum(sum_cost)), sum(sum_talk_us), sumMap(latency_bins).2 FROM counters WHERE detailed AND daily"
	if got, want := scalar(t, s, sums), "(1,'-999999999999999.999999999',2592000000000,[3,1])"; got != want {
		t.Errorf("counters hold %s, want %s", got, want)
	}
	if got, want := scalar(t, s, "SELECT started_at, numbers['max'], length(labels) FROM facts"), "('1999-12-02 00:00:00.000001',1.7976931348623157e308,1002)"; got != want {
		t.Errorf("facts hold %s, want %s", got, want)
	}
	ship(t, s, retracted(f))
	if got, want := scalar(t, s, sums), "(0,'0',0,[])"; got != want {
		t.Errorf("after the retraction counters hold %s, want %s", got, want)
	}
}

func TestMigrateCreatesTheDatabaseAndEveryColumnIsShipped(t *testing.T) {
	t.Parallel()
	u, err := url.Parse(testenv.ClickHouse(t))
	if err != nil {
		t.Fatal(err)
	}
	u.Path += "-new"
	s, err := Open(u.String())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	for range 2 {
		if err := s.Migrate(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	ship(t, s, randomFact(rand.New(rand.NewPCG(1, 3)), "acme", "c", time.Now()))
	got := scalar(t, s, "SELECT count() FROM system.columns WHERE database = currentDatabase() AND table = 'facts' AND name != 'shipment'")
	if got != fmt.Sprint(len(factColumns)) {
		t.Errorf("facts has %s columns, and %d are shipped", got, len(factColumns))
	}
}

func BenchmarkShip(b *testing.B) {
	for _, size := range []int{1, 1500, 50_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s, r := newStore(b), rand.New(rand.NewPCG(1, 4))
			facts := make([]call.Fact, size)
			for i := range facts {
				facts[i] = randomFact(r, fmt.Sprint("tenant-", int(math.Pow(200, r.Float64()*r.Float64()))), uuid.NewString(), time.Now())
			}
			for b.Loop() {
				ship(b, s, facts...)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/call")
		})
	}
}
