package importer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/callfold/callfold/internal/call/calltest"
	"github.com/callfold/callfold/internal/importer"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	"github.com/callfold/callfold/mviews"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

func TestMain(m *testing.M) {
	calltest.Seed(200)
	testenv.Main(m)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func newLoader(t *testing.T, store *records.Store, views *mviews.Store) *importer.Loader {
	return &importer.Loader{Store: store, Views: views, OnBad: func(bad *importer.BadRow) { t.Error(bad) }}
}

// openStores returns stores that no server runs on.
func openStores(t *testing.T) (*records.Store, *mviews.Store) {
	store, views := must(records.Open(testenv.Postgres(t)))(t), must(mviews.Open(testenv.ClickHouse(t)))(t)
	t.Cleanup(func() {
		store.Close()
		views.Close()
	})
	if err := store.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	return store, views
}

func TestAnInterruptedImportGoesOnWithNoServer(t *testing.T) {
	store, views := openStores(t)
	const calls = 10_100 // more than are read ahead
	file := []byte("call_id,status,at\n")
	for i := range calls {
		file = fmt.Appendf(file, "call-with-a-long-id-%d,busy,%d\n", i, 1775208600+i)
	}
	load := func(ctx context.Context, r io.Reader) (*importer.Counts, error) {
		l := newLoader(t, store, views)
		return &l.Counts, l.Load(ctx, must(importer.OpenFile("calls.csv", r, importer.Options{}))(t))
	}
	first, err := load(t.Context(), io.MultiReader(bytes.NewReader(file), iotest.ErrReader(io.ErrClosedPipe)))
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Fatal(err)
	}
	second := must(load(t.Context(), bytes.NewReader(file)))(t)
	if second.Calls() != calls || second.Updated.Load() != 0 || second.Added.Load() > calls-first.Added.Load() {
		t.Errorf("added %d, and then %d of %d", first.Added.Load(), second.Added.Load(), second.Calls())
	}
	if outbox := must(store.Outbox(t.Context()))(t); outbox.Facts != 0 {
		t.Errorf("%d facts are not counted", outbox.Facts)
	}
	if third := must(load(t.Context(), bytes.NewReader(file)))(t); third.Unchanged.Load() != calls {
		t.Errorf("a repeat left only %d calls alone", third.Unchanged.Load())
	}
}

func TestADualRun(t *testing.T) {
	env := servertest.Start(t)
	url := env.Server.Config.PostgresURL
	db := must(pgx.Connect(t.Context(), url))(t)
	defer db.Close(t.Context())
	must(db.Exec(t.Context(), `CREATE TABLE "Call Records" (id text, status text, created_at timestamptz, duration interval, meta jsonb);
		INSERT INTO "Call Records" VALUES
			('old', 'completed', '2026-03-01 10:00Z', '90 s', '{"bill": {"total": 0.5}, "config": {"prompt": "Hi"}}'),
			('stuck', 'in-progress', '2026-03-01 11:00Z', NULL, NULL),
			('both', 'completed', '2026-03-02 09:59Z', '20 s', NULL),
			('live', 'in-progress', now() - interval '1 min', NULL, NULL)`))(t)
	open := func() *importer.Source {
		opts := importer.Options{Map: map[string]string{"cost": "meta.bill.total", "agent_config": "meta.config"}}
		source := must(importer.OpenPostgres(t.Context(), importer.Query{URL: url, Table: `"Call Records"`}, opts))(t)
		t.Cleanup(source.Close)
		return source
	}
	differing := func() (dates []string) {
		for _, day := range must(importer.Verify(t.Context(), env.Server.Store, open(), nil))(t).Days {
			if !day.Agrees() {
				dates = append(dates, day.Date)
			}
		}
		return dates
	}
	env.SendAndWait(calltest.Report("both", 0, `"status":"IN_PROGRESS"`), calltest.Report("both", 20.4, `"status":"COMPLETED"`))
	reported := env.Get("both")
	if got := differing(); fmt.Sprint(got) != "[2026-03-01]" {
		t.Errorf("before the import, %v differ", got)
	}

	if err := newLoader(t, env.Server.Store, env.Server.Views).Load(t.Context(), open()); err != nil {
		t.Fatal(err)
	}
	if c := env.Get("old"); c.GetTalkSeconds() != 90 || c.Cost != "0.5" || c.AgentConfig == nil || env.Get("stuck").Status != pb.Status_LOST {
		t.Errorf("imported %v and %v", c, env.Get("stuck"))
	}
	if diff := cmp.Diff(reported, env.Get("both"), protocmp.Transform()); diff != "" {
		t.Errorf("the import changed a call that was reported:\n%s", diff)
	}
	env.SendAndWait(&pb.Report{CallId: "live", Status: pb.Status_NO_ANSWER, At: timestamppb.Now()})
	if c := env.Get("live"); c.Status != pb.Status_NO_ANSWER || c.GetRevision() != 1 {
		t.Errorf("the call that was going on is %v", c)
	}
	if got := differing(); got != nil {
		t.Errorf("after the import, %v differ", got)
	}
	env.SendAndWait(calltest.Report("old", 0, `"cost":"0.6"`), calltest.Report("extra", 0, `"status":"BUSY"`))
	if got := differing(); fmt.Sprint(got) != "[2026-03-01 2026-03-02]" {
		t.Errorf("with another cost and another call, %v differ", got)
	}
}
