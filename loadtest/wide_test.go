package loadtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/loadtest/workload"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// These benchmarks try inputs far from the workloads. Run BenchmarkLongCall with -benchtime 1x.

// BenchmarkLongCall shows what a turn costs in a call of 12 minutes and in one of two hours, checkpoints included.
func BenchmarkLongCall(b *testing.B) {
	const allTurns, turnEvery, speed = 40_000, 7200 * time.Millisecond, 600
	for _, turns := range []int{100, 1000} {
		b.Run(fmt.Sprintf("turns=%d", turns), func(b *testing.B) {
			for b.Loop() {
				trial := smallTrial(b, workload.Conversation, Callfold)
				trial.Traffic.AnswerRate, trial.Traffic.FixedTalk = 1, true
				trial.Traffic.MeanTalk, trial.Traffic.TurnEvery = time.Duration(turns)*turnEvery, turnEvery
				// Only checkpoints should depend on the length; at this speed an outcome could miss the settle time.
				trial.Policy.FlushInterval, trial.Policy.Settle = 20*time.Second, 10*time.Minute
				result, err := trial.cdc(b.Context(), allTurns/turns, speed)
				run := passed(b, result, err).Runs[Callfold]
				b.ReportMetric(float64(run.RowChanges)/float64(result.Calls), "changes/call")
				b.ReportMetric(float64(run.CDCBytes)/allTurns, "CDC-B/turn")
				b.ReportMetric(float64(run.WALBytes)/allTurns, "WAL-B/turn")
				b.ReportMetric((run.CPUSeconds.Server+run.CPUSeconds.Postgres+run.CPUSeconds.Redis)*1e6/allTurns, "CPU-µs/turn")
			}
		})
	}
}

// BenchmarkQueuedCampaign ends and reads calls while half a million of one tenant, each with a config, wait in Redis.
func BenchmarkQueuedCampaign(b *testing.B) {
	const queued, batch = 500_000, 1000
	env := servertest.Start(b)
	ctx := env.As(env.PlatformKey)
	spec := workload.Default(workload.Conversation, time.Now().Add(-time.Hour))
	spec.Tenants = 1
	g, _ := workload.New(spec)
	for first := 0; first < queued; first += batch {
		reports := make([]*pb.Report, batch)
		for i := range reports {
			reports[i] = g.Call(first + i).Report(0)
		}
		env.Send(reports...)
	}
	used, err := redisMemory(ctx, env.Server.Config.RedisURL)
	if err != nil {
		b.Fatal(err)
	}
	tenant, ended := g.Tenant(0), 0
	list := func(filter *pb.CallFilter) error {
		_, err := env.Calls.ListCalls(ctx, &pb.ListCallsRequest{Filter: filter, Set: pb.CallSet_LIVE})
		return err
	}
	for name, do := range map[string]func() error{
		"end": func() error {
			ended++
			_, err := env.Ingest.Report(ctx, &pb.ReportRequest{Reports: g.Call(ended).Reports()})
			return err
		},
		"get": func() error {
			_, err := env.Calls.GetCall(ctx, &pb.GetCallRequest{Tenant: tenant, CallId: g.Call(rand.IntN(queued)).ID})
			return err
		},
		"list":          func() error { return list(&pb.CallFilter{Tenant: tenant}) },
		"list/no-match": func() error { return list(&pb.CallFilter{Tenant: tenant, Phone: "1"}) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := do(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(used)/queued, "Redis-B/call")
		})
	}
}

// BenchmarkReads reads from two million rows in twelve partitions, while reports come in.
func BenchmarkReads(b *testing.B) {
	const seedCalls, months, copiesAMonth = 1000, 12, 167
	env := servertest.Start(b)
	spec := workload.Default(workload.Conversation, time.Now().Add(-time.Hour))
	spec.TurnEvery = 30 * time.Second // which keeps the table to a few gigabytes
	g, _ := workload.New(spec)
	var seed []*pb.Report
	for n := range seedCalls {
		seed = append(seed, g.Call(n).Reports()...)
	}
	env.SendAndWait(seed...)
	copyRows(b, env.Server.Config.PostgresURL, months, copiesAMonth)

	ctx, stop := context.WithCancel(env.As(env.PlatformKey))
	loaded := make(chan struct{})
	defer func() { stop(); <-loaded }()
	go func() {
		defer close(loaded)
		for n, tick := seedCalls, time.Tick(5*time.Millisecond); ctx.Err() == nil; n++ {
			<-tick
			if _, err := env.Ingest.Report(ctx, &pb.ReportRequest{Reports: g.Call(n).Reports()}); err != nil && ctx.Err() == nil {
				b.Error(err)
			}
		}
	}()

	b.Run("get", func(b *testing.B) {
		for b.Loop() {
			c := g.Call(rand.IntN(seedCalls))
			id := fmt.Sprintf("%s/%d/%d", c.ID, 1+rand.IntN(months), 1+rand.IntN(copiesAMonth))
			if _, err := env.Calls.GetCall(ctx, &pb.GetCallRequest{Tenant: c.Tenant, CallId: id}); err != nil {
				b.Fatal(err)
			}
		}
	})
	largest := g.Tenant(0)
	for name, filter := range map[string]*pb.CallFilter{
		"all":      {},
		"tenant":   {Tenant: largest},
		"phone":    {Phone: g.Call(0).Want().To},
		"status":   {Tenant: largest, Status: []pb.Status{pb.Status_FAILED}},
		"no-match": {Tenant: largest, Fields: map[string]string{"campaign": "none such"}},
	} {
		b.Run("list/"+name, func(b *testing.B) {
			for b.Loop() {
				if _, err := env.Calls.ListCalls(ctx, &pb.ListCallsRequest{Filter: filter, Set: pb.CallSet_STORED}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// copyRows copies the stored calls into earlier months, under ids that end in /MONTH/COPY.
func copyRows(b *testing.B, url string, months, copies int) {
	conn, err := pgx.Connect(b.Context(), url)
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close(b.Context())
	var kept string
	if err := conn.QueryRow(b.Context(), `SELECT string_agg(quote_ident(column_name), ', ') FROM information_schema.columns
		WHERE table_schema = 'callfold' AND table_name = 'calls' AND column_name NOT IN ('month', 'call_id', 'started_at', 'to_number')`).Scan(&kept); err != nil {
		b.Fatal(err)
	}
	if _, err := conn.Exec(b.Context(), strings.NewReplacer("KEPT", kept, "MONTHS", fmt.Sprint(months), "COPIES", fmt.Sprint(copies)).Replace(`
		CREATE TEMP TABLE seed AS SELECT * FROM callfold.calls;
		SELECT callfold.add_month((date_trunc('month', now()) - m * interval '1 month')::date) FROM generate_series(1, MONTHS) AS m;
		INSERT INTO callfold.calls (month, call_id, started_at, to_number, KEPT)
		SELECT month - m * interval '1 month', concat_ws('/', call_id, m, i),
			started_at - m * interval '1 month' + i * interval '4 hours', to_number || i, KEPT
		FROM generate_series(1, MONTHS) AS m, generate_series(1, COPIES) AS i, seed;
		ANALYZE callfold.calls`)); err != nil {
		b.Fatal(err)
	}
}
