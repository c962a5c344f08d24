package upkeep_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/finalizer"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/testenv"
	"github.com/callfold/callfold/internal/upkeep"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// march is when the calls of these tests begin. They last four days, into April.
var march = time.Date(2025, 3, 30, 0, 0, 0, 0, time.UTC)

var tenants = []string{"acme", `o'neil \ ? {x:y}`, "भारत"}

// A pair is a PostgreSQL and a ClickHouse with no server on them.
type pair struct {
	t            testing.TB
	pgURL, chURL string
	store        *records.Store
	views        *mviews.Store
	keeper       *upkeep.Keeper
	ch           clickhouse.Conn
	// now is when rows are written, which decides their partition.
	now time.Time
}

func newPair(t testing.TB) *pair { return pairOn(t, testenv.Postgres(t), testenv.ClickHouse(t)) }

func pairOn(t testing.TB, pgURL, chURL string) *pair {
	t.Helper()
	p := &pair{t: t, pgURL: pgURL, chURL: chURL, now: march.AddDate(0, 0, 5)}
	var err error
	p.store, err = records.Open(pgURL)
	p.must(err)
	t.Cleanup(p.store.Close)
	p.must(p.store.Migrate(t.Context()))
	p.views, err = mviews.Open(chURL)
	p.must(err)
	t.Cleanup(p.views.Close)
	p.must(p.views.Migrate(t.Context()))
	options, err := clickhouse.ParseDSN(chURL)
	p.must(err)
	options.Settings = clickhouse.Settings{"mutations_sync": 2, "insert_deduplicate": 0, "async_insert": 0, "distributed_foreground_insert": 1}
	p.ch, err = clickhouse.Open(options)
	p.must(err)
	t.Cleanup(func() { p.ch.Close() })
	p.keeper = upkeep.New(p.store, p.views)
	p.keeper.SliceCalls = 40
	return p
}

func (p *pair) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// reportsOf returns the reports of call n, the same each time, with every field that a fact has.
func reportsOf(n int, spread time.Duration) []*pb.Report {
	r := rand.New(rand.NewPCG(uint64(n), 1))
	at := march.Add(time.Duration(r.Int64N(int64(spread)))).Truncate(time.Microsecond)
	next := func(status pb.Status) *pb.Report {
		at = at.Add(time.Duration(r.IntN(20_000)) * time.Millisecond)
		return &pb.Report{Tenant: tenants[n%len(tenants)], CallId: fmt.Sprint("call-", n), Status: status, At: timestamppb.New(at)}
	}
	first := next(pb.Status_QUEUED)
	first.Direction, first.From, first.To = pb.Direction_OUTBOUND, "+15550100", fmt.Sprint("+1555", r.IntN(1e6))
	first.Agent, first.Campaign, first.Region = fmt.Sprint("agent-", r.IntN(3)), fmt.Sprint("campaign-", r.IntN(4)), "IN-MH"
	first.Labels = map[string]string{"plan": "gold", "list": fmt.Sprint(r.IntN(9)), "a": "b", "z": "y"}
	reports := []*pb.Report{first, next(pb.Status_DIALING), next(pb.Status_RINGING)}
	if n%2 == 1 {
		return append(reports, next(pb.Status_NO_ANSWER))
	}
	answer, hangUp, outcome := next(pb.Status_IN_PROGRESS), next(pb.Status_TRANSCRIBING), next(pb.Status_COMPLETED)
	for i := range 2 + r.IntN(20) {
		turn := &pb.Turn{Index: new(uint32(i)), Role: "agent", Text: fmt.Sprint("Your appointment is on the day numbered ", r.Uint64(), ", is that still right?")}
		if i%2 == 0 {
			turn.LatencyMs = new(r.Float64() * 2000)
		}
		answer.Turns = append(answer.Turns, turn)
	}
	outcome.Cost, outcome.Currency, outcome.Disposition = fmt.Sprintf("0.%09d", r.IntN(1e9)), "USD", "interested"
	outcome.Numbers = map[string]float64{"amount": r.NormFloat64(), "score": 1}
	return append(reports, answer, hangUp, outcome)
}

// lateReport changes call n. Its time may move the call's start, even to another day or month.
func lateReport(n int, at time.Time) *pb.Report {
	return &pb.Report{
		Tenant: tenants[n%len(tenants)], CallId: fmt.Sprint("call-", n), Status: pb.Status_DIALING, At: timestamppb.New(at),
		Labels: map[string]string{fmt.Sprint("late", at.UnixMicro()): "yes"},
	}
}

// tryWrite folds reports into their rows as a finalizer does. Their facts stay in the outbox.
func (p *pair) tryWrite(ctx context.Context, reports ...*pb.Report) error {
	w := records.Write{Now: p.now, Due: p.now}
	logs := map[call.Key][]call.Report{}
	for _, m := range reports {
		r, rejection := call.Accept(m.Tenant, m, p.now)
		if rejection != nil {
			return fmt.Errorf("rejected: %v", rejection)
		}
		if logs[r.Key] == nil {
			w.Keys = append(w.Keys, r.Key)
		}
		logs[r.Key] = append(logs[r.Key], r)
	}
	w.Decide = func(i int, stored *call.Record) *call.Record {
		if next, news := call.Fold(w.Keys[i], stored, call.LogOf(logs[w.Keys[i]]...)); news {
			return next
		}
		return nil
	}
	_, err := p.store.Write(ctx, w)
	return err
}

func (p *pair) write(reports ...*pb.Report) {
	p.t.Helper()
	p.must(p.tryWrite(p.t.Context(), reports...))
}

// writeCalls writes the calls numbered from first until end.
func (p *pair) writeCalls(first, end int) {
	p.t.Helper()
	var reports []*pb.Report
	for n := first; n < end; n++ {
		reports = append(reports, reportsOf(n, 96*time.Hour)...)
	}
	p.write(reports...)
}

func (p *pair) ship() {
	p.t.Helper()
	for shipped := 1; shipped > 0; {
		var err error
		shipped, err = finalizer.Ship(p.t.Context(), p.store, p.views)
		p.must(err)
	}
}

// traffic adds, revises, moves and voids calls from the number first on, and ships them, until it is stopped.
func (p *pair) traffic(first int) (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		r := rand.New(rand.NewPCG(7, 7))
		for round := 0; ctx.Err() == nil; round++ {
			n := first + min(round, 20) // however slow the machine, the job in hand does not keep growing
			late := lateReport(r.IntN(n), march.Add(time.Duration(r.Int64N(int64(96*time.Hour)))).Truncate(time.Second))
			late.Void = new(r.IntN(5) == 0)
			err := p.tryWrite(p.t.Context(), append(reportsOf(n, 96*time.Hour), late)...)
			if err == nil && round%8 == 0 {
				_, err = finalizer.Ship(p.t.Context(), p.store, p.views)
			}
			if err != nil {
				p.t.Error(err)
				return
			}
			time.Sleep(25 * time.Millisecond) // a pace, not a wait
		}
	})
	stop = sync.OnceFunc(func() { cancel(); running.Wait() })
	p.t.Cleanup(stop)
	return stop
}

func (p *pair) exec(statements ...string) {
	p.t.Helper()
	for _, statement := range statements {
		p.must(p.ch.Exec(p.t.Context(), statement))
	}
}

func (p *pair) scalar(query string) (text string) {
	p.t.Helper()
	p.must(p.ch.QueryRow(p.t.Context(), "SELECT toString(assumeNotNull(("+query+")))").Scan(&text))
	return text
}

func (p *pair) pgScalar(query string) (text string) {
	p.t.Helper()
	conn, err := pgx.Connect(p.t.Context(), p.pgURL)
	p.must(err)
	defer conn.Close(p.t.Context())
	p.must(conn.QueryRow(p.t.Context(), "SELECT ("+query+")::text").Scan(&text))
	return text
}

// These read calls and cost from each place without any of the code under test.
func (p *pair) inRows() string {
	return p.pgScalar("SELECT count(*) || ' ' || (coalesce(sum(cost), 0) * 1e9)::bigint FROM callfold.calls WHERE NOT void AND heard_at IS NULL")
}

func (p *pair) inFacts() string {
	return p.scalar("SELECT concat(sum(sign), ' ', toInt64(sum(ifNull(cost, 0) * sign) * 1000000000)) FROM facts")
}

func (p *pair) inCounters() string {
	return p.scalar("SELECT concat(sum(n_calls), ' ', toInt64(sum(sum_cost) * 1000000000)) FROM counters WHERE daily AND NOT detailed")
}

func (p *pair) wantTotals(want string) {
	p.t.Helper()
	if facts, counters := p.inFacts(), p.inCounters(); facts != want || counters != want {
		p.t.Fatalf("calls and cost are %q in the facts and %q in the counters, want %q", facts, counters, want)
	}
}

func (p *pair) reconcile(repair bool) *records.Check {
	p.t.Helper()
	check, err := p.keeper.Reconcile(p.t.Context(), time.Time{}, repair)
	p.must(err)
	return check
}

func (p *pair) wantAgreement() *records.Check {
	p.t.Helper()
	check := p.reconcile(false)
	if !check.Agrees() {
		p.t.Fatalf("the stores differ: %+v", check)
	}
	return check
}
