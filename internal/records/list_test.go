package records

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAScanStopsEarlyAndMissesNothing(t *testing.T) {
	usual := scanSteps
	scanSteps = [...]int{2, 3, 5}
	defer func() { scanSteps = usual }()
	store, err := Open(testenv.Postgres(t))
	must(t, err)
	defer store.Close()
	ctx := t.Context()
	must(t, store.Migrate(ctx))

	var calls []*call.Record
	w := Write{Now: time.Now(), Decide: func(i int, _ *call.Record) *call.Record { return calls[i] }}
	for n := range 200 {
		// Calls share their times in fours, so that steps end among equals.
		r, _ := call.Accept("acme", calltest.Report(fmt.Sprint(n), float64(n/4), fmt.Sprintf(`"status":"BUSY","campaign":"%d"`, n*n%37)), w.Now)
		record, _ := call.Fold(r.Key, nil, call.LogOf(r))
		calls, w.Keys = append(calls, record), append(w.Keys, r.Key)
	}
	_, err = store.Write(ctx, w)
	must(t, err)

	for campaign, matches := range map[string]int{"0": 6, "1": 11, "none": 0} {
		f, err := call.NewFilter("acme", &pb.CallFilter{Fields: map[string]string{"campaign": campaign}})
		must(t, err)
		want, err := store.List(ctx, f, nil, Brief, len(calls))
		must(t, err)
		var got []*call.Record
		var after *Position
		var pages int
		for ; pages == 0 || after != nil; pages++ {
			var page []*call.Record
			page, after, err = store.Scan(ctx, f, after, Brief, len(calls))
			must(t, err)
			got = append(got, page...)
		}
		if len(got) != matches || pages < 10 || !slices.EqualFunc(got, want, func(a, b *call.Record) bool { return a.Key == b.Key }) {
			t.Errorf("campaign %s: %d calls in %d pages, want the %d of a plain listing in many", campaign, len(got), pages, matches)
		}
	}
}

func TestThePlannerKnowsThatAPhoneNumberIsRare(t *testing.T) {
	store, err := Open(testenv.Postgres(t))
	must(t, err)
	defer store.Close()
	ctx, now := t.Context(), time.Now()
	must(t, store.Migrate(ctx))
	must(t, store.ensurePartitions(ctx, now))
	_, err = store.pool.Exec(ctx, `INSERT INTO callfold.calls
		(month, attempt, created_at, started_at, updated_at, revision, answered, void, truncated, tenant, call_id, status, from_number, to_number)
		SELECT $1, 1, now(), now(), now(), 1, true, false, false, 'acme', n, 'BUSY', '+100', '+1 ' || n FROM generate_series(1, 3000) AS n`, MonthOf(now))
	must(t, err)
	_, err = store.pool.Exec(ctx, "ANALYZE callfold.calls")
	must(t, err)

	f, err := call.NewFilter("acme", &pb.CallFilter{Phone: "+1 2000"})
	must(t, err)
	w := spanned(f, nil).matching(f)
	var plans []struct {
		Plan struct {
			Rows int `json:"Plan Rows"`
		}
	}
	must(t, store.pool.QueryRow(ctx, "EXPLAIN (FORMAT json) SELECT FROM callfold.calls WHERE "+strings.Join(w.conditions, " AND "), w.args...).Scan(&plans))
	// With no statistics it expects 30.
	if rows := plans[0].Plan.Rows; rows > 10 {
		t.Errorf("the planner expects %d calls of 3,000", rows)
	}
}
