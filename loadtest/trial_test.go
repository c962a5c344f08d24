package loadtest

import (
	"bytes"
	"context"
	"encoding/xml"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/server/servertest"
	"github.com/callfold/callfold/internal/testenv"
	"github.com/callfold/callfold/loadtest/workload"
)

const childArg = "serve-child"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == childArg {
		if err := ServeChild(context.Background(), os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	testenv.Main(m)
}

func smallTrial(t testing.TB, kind workload.Kind, paths ...Path) *Trial {
	t.Helper()
	config, err := server.DefaultConfig()
	if err != nil {
		t.Fatal(err)
	}
	trial := &Trial{
		Traffic: workload.Default(kind, time.Time{}), Policy: config.Writes, Paths: paths,
		Batch: 50, Senders: 2, Dir: t.TempDir(), Child: []string{os.Args[0], childArg},
	}
	trial.Traffic.Tenants, trial.Traffic.MeanTalk = 3, 30*time.Second
	return trial
}

func passed(t testing.TB, result *Comparison, err error) *Comparison {
	t.Helper()
	if err == nil {
		err = result.Err()
	}
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestCDCCountsEveryPathsChanges(t *testing.T) {
	t.Parallel()
	const calls = 100
	trial := smallTrial(t, workload.Carrier, allPaths...)
	// Far past the speed that is fit for measuring, so nothing here may depend on when callfold writes.
	trial.Policy.TimeoutRinging, trial.Policy.TimeoutTranscribing = 24*time.Hour, 24*time.Hour
	result, err := trial.cdc(t.Context(), calls, 200)
	runs := passed(t, result, err).Runs

	configs := map[string]bool{}
	g, _ := workload.New(trial.Traffic)
	for n := range calls {
		c := g.Call(n).Want()
		configs[c.Tenant+c.Agent+c.AgentVersion] = true
	}
	least, most := int64(calls+len(configs)), int64(result.Reports+len(configs))
	for path, run := range runs {
		if upserts := path == Direct || path == DirectFull; upserts && run.RowChanges != most || !upserts && (run.RowChanges < least || run.RowChanges >= most) {
			t.Errorf("%s made %d row changes; a row a call is %d, and a row a report %d", path, run.RowChanges, least, most)
		}
		if outbox := run.AllRowChanges - run.RowChanges; (outbox > 0) != (path == Callfold) || run.WALBytes == 0 {
			t.Errorf("%s made %d changes to other tables, and %d bytes of WAL", path, outbox, run.WALBytes)
		}
	}
	if full, direct := runs[DirectFull].CDCBytes, runs[Direct].CDCBytes; full < direct*3/2 {
		t.Errorf("REPLICA IDENTITY FULL sent %d bytes, against %d without", full, direct)
	}

	result.Price(calls*1e6, 2)
	if got, want := runs[Direct].CDCPriceAMonth, float64(runs[Direct].CDCBytes)*30*2/1000; got < want*0.999 || got > want*1.001 {
		t.Errorf("a month costs %v, want %v", got, want)
	}
	var svg bytes.Buffer
	var chart struct {
		Panels []struct {
			Bars []string `xml:"g>rect"`
		} `xml:"g"`
	}
	if err := result.WriteChart(&svg); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal(svg.Bytes(), &chart); err != nil || len(chart.Panels) != 3 || len(chart.Panels[0].Bars) != len(allPaths) {
		t.Errorf("the chart has the panels %v: %v", chart.Panels, err)
	}
}

func TestCheckCatchesWrongCallsAndCounters(t *testing.T) {
	t.Parallel()
	const calls = 60
	ctx, trial := t.Context(), smallTrial(t, workload.Lifecycle, Callfold)
	g, _ := trial.generator(calls, 10)
	reports, err := trial.record(ctx, g.Stream(calls), cut{lanes: 4, batch: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer reports.close()
	sent := firstCalls(g, calls)
	if _, err := trial.eachSite(ctx, func(s *site) (*PathRun, error) {
		run, err := s.sendAll(ctx, &player{tape: reports, unary: true}, sent, false)
		passed(t, &Comparison{Runs: map[Path]*PathRun{Callfold: run}}, err)
		// Each fault spoils one more call, since it takes a row that no other has.
		const next = " WHERE call_id = (SELECT min(call_id) FROM callfold.calls WHERE turns IS NOT NULL AND revision < 99)"
		for i, fault := range []string{
			"UPDATE callfold.calls SET revision = 99, turns = turns - 0" + next,
			"UPDATE callfold.calls SET revision = 99, cost = cost + 0.000001" + next,
			"UPDATE callfold.calls SET revision = 99, ringing_at = ringing_at + '1 us'" + next,
			"UPDATE callfold.calls SET revision = 99, agent_config_hash = NULL" + next,
			"DELETE FROM callfold.calls" + next,
		} {
			if _, err := s.postgres.Exec(ctx, fault); err != nil {
				return nil, err
			}
			run := new(PathRun)
			if err := s.check(ctx, sent, run); err != nil || run.WrongCalls != i+1 {
				t.Errorf("after %s, %d calls are wrong, want %d: %v", fault, run.WrongCalls, i+1, err)
			}
			if i == 0 && (run.WrongCounters != 0 || !strings.Contains(run.FirstFault, "[turns]")) {
				t.Errorf("a lost turn is reported as %+v", run)
			}
		}
		if err := s.counters.Exec(ctx, "INSERT INTO counters (tenant, status, n_calls) VALUES ('tenant-1', 'NO_ANSWER', 1)"); err != nil {
			return nil, err
		}
		before := *run
		if err := s.check(ctx, sent, run); err != nil || run.WrongCounters != 1 || before.WrongCounters != 0 {
			t.Errorf("a call counted twice makes %d counters wrong, want 1: %v", run.WrongCounters, err)
		}
		if (&Comparison{Runs: map[Path]*PathRun{Callfold: run}}).Err() == nil {
			t.Error("a run with wrong calls passes")
		}
		return run, nil
	}); err != nil {
		t.Fatal(err)
	}
}

func TestLatencyHoldsTheLiveCalls(t *testing.T) {
	t.Parallel()
	result, err := smallTrial(t, workload.Conversation, Callfold, Direct).Latency(t.Context(), Load{ReportsPerSecond: 60, LiveCalls: 500, Duration: time.Second})
	runs := passed(t, result, err).Runs
	if result.LiveCalls != 500 || result.Reports < 30 || result.Reports > 100 {
		t.Errorf("the window has %d live calls and %d reports", result.LiveCalls, result.Reports)
	}
	if ours := runs[Callfold]; ours.AckP99MS <= 0 || ours.FreshP99MS <= 0 || ours.RedisBytesPerLiveCall <= 0 || runs[Direct].AckP99MS <= 0 {
		t.Errorf("figures are missing from %+v or %+v", ours, runs[Direct])
	}
}

func TestThroughputOfATarget(t *testing.T) {
	t.Parallel()
	env := servertest.Start(t)
	conn, err := grpc.NewClient(env.Server.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithPerRPCCredentials(childKey{"authorization": "Bearer " + env.PlatformKey}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	trial := smallTrial(t, workload.Conversation, Callfold)
	trial.Target = conn
	result, err := trial.Throughput(t.Context(), 50)
	if passed(t, result, err); env.Server.Ingest.Stats.Accepted.Load() != int64(result.Reports) {
		t.Errorf("the target took %d of %d reports", env.Server.Ingest.Stats.Accepted.Load(), result.Reports)
	}
}

func TestBadTrialsAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Trial){
		"no path":     func(t *Trial) { t.Paths = []Path{"fast"} },
		"in a batch":  func(t *Trial) { t.Batch = 10_001 },
		"answer rate": func(t *Trial) { t.Traffic.AnswerRate = 45 },
		"--settle":    func(t *Trial) { t.Policy.Settle = 0 },
	} {
		trial := smallTrial(t, workload.Conversation, Callfold)
		change(trial)
		if _, err := trial.Throughput(t.Context(), 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}
