package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/loadtest"
	"github.com/callfold/callfold/loadtest/workload"
)

type loadtestCommand struct {
	CDC        loadtestCDC        `cmd:"" name:"cdc" help:"Count the row changes, CDC bytes and WAL that each call costs."`
	Throughput loadtestThroughput `cmd:"" help:"Send reports as fast as they are stored and counted."`
	Latency    loadtestLatency    `cmd:"" help:"Time acknowledgements and counting under a steady load."`
	Child      loadtestChild      `cmd:"" hidden:""`

	Queries loadtestQueries       `cmd:"" help:"Time the dashboard's queries against FINAL over every row version."`
	Faults  loadtestFaultsCommand `cmd:"" help:"Kill, cut and stall stores and gateways of its own under load, and check that nothing is lost or doubled."`
	Outage  loadtestOutageCommand `cmd:"" help:"Time how fast the backlog drains after PostgreSQL or ClickHouse was down."`
}

// trialFlags are those that cdc, throughput and latency share.
type trialFlags struct {
	Workload     workload.Kind `group:"Traffic" default:"conversation" enum:"lifecycle,conversation,carrier" help:"One of ${enum}."`
	Tenants      int           `group:"Traffic" default:"200" help:"How many tenants share the calls."`
	AnswerRate   float64       `group:"Traffic" default:"0.45" help:"The share of calls that are answered."`
	CallLength   time.Duration `group:"Traffic" default:"90s" help:"The mean talk time of an answered call."`
	TurnInterval time.Duration `group:"Traffic" default:"6s" help:"Time between turns; 0 for none."`
	Seed         uint64        `group:"Traffic" default:"1" help:"Another seed gives other calls of the same kind."`

	Batch   int  `group:"Sending" default:"500" help:"The most reports in one message."`
	Unary   bool `group:"Sending" help:"Send one report an RPC, in place of streams."`
	Senders int  `group:"Sending" placeholder:"N" help:"Streams, or callers with --unary (default: 4 streams, 128 callers)."`

	Only    []loadtest.Path `placeholder:"PATH" help:"Run only these of callfold, direct, direct_full and batched."`
	JSON    bool            `name:"json" help:"Print JSON."`
	Chart   string          `placeholder:"FILE" help:"Where to draw the SVG chart (default: loadtest-COMMAND.svg, or nowhere with --json)."`
	Profile string          `placeholder:"DIR" help:"Write each server's CPU profile here."`
	Dir     string          `placeholder:"DIR" type:"existingdir" help:"Keep the stores' data under here while they run (default: the temporary folder)."`
	Timeout time.Duration   `default:"30m" help:"Give up after this long."`

	Policy server.WritePolicy `embed:"" group:"Write policy"`
}

// targetFlags point a trial at a deployment. They read no address from the environment, so that none is loaded unasked.
type targetFlags struct {
	Target string `group:"Your own deployment" placeholder:"HOST:PORT" help:"Send to this callfold, which keeps the calls, with CALLFOLD_PLATFORM_KEY."`
	Tenant string `group:"Your own deployment" placeholder:"NAME" help:"Put all calls in this tenant, whose CALLFOLD_API_KEY then serves (default: loadtest-1 and up)."`
}

type loadtestCDC struct {
	Calls      int        `default:"20000" help:"How many calls to make."`
	Speed      float64    `default:"20" help:"How many times faster time runs, from 1 to 20."`
	CallsADay  int64      `name:"calls-a-day" default:"1000000" help:"Your volume, for the monthly figures."`
	PricePerGB float64    `name:"price-per-gb" placeholder:"PRICE" help:"What your CDC tool charges for 10^9 bytes."`
	Flags      trialFlags `embed:""`
}

func (c *loadtestCDC) Run(ctx context.Context, term *Terminal) error {
	if c.CallsADay < 1 || !(c.PricePerGB >= 0 && c.PricePerGB <= 1e9) {
		return errors.New("--calls-a-day must be above 0, and --price-per-gb from 0 to 10^9")
	}
	paths := []loadtest.Path{loadtest.Callfold, loadtest.Batched, loadtest.Direct, loadtest.DirectFull}
	return c.Flags.run(ctx, term, paths, targetFlags{}, func(ctx context.Context, t *loadtest.Trial) (*loadtest.Comparison, error) {
		result, err := t.CDC(ctx, c.Calls, c.Speed)
		if err == nil {
			result.Price(c.CallsADay, c.PricePerGB)
		}
		return result, err
	})
}

type loadtestThroughput struct {
	Calls  int         `default:"40000" help:"How many calls to make."`
	Flags  trialFlags  `embed:""`
	Target targetFlags `embed:""`
}

func (c *loadtestThroughput) Run(ctx context.Context, term *Terminal) error {
	paths := []loadtest.Path{loadtest.Callfold, loadtest.Batched, loadtest.Direct}
	return c.Flags.run(ctx, term, paths, c.Target, func(ctx context.Context, t *loadtest.Trial) (*loadtest.Comparison, error) {
		return t.Throughput(ctx, c.Calls)
	})
}

type loadtestLatency struct {
	Rate      int           `default:"7000" help:"Reports a second."`
	LiveCalls int           `default:"40000" help:"The least number of live calls; queued ones make up any shortfall."`
	Duration  time.Duration `default:"20s" help:"How long to measure each path."`
	Flags     trialFlags    `embed:""`
	Target    targetFlags   `embed:""`
}

func (c *loadtestLatency) Run(ctx context.Context, term *Terminal) error {
	paths := []loadtest.Path{loadtest.Callfold, loadtest.Direct}
	return c.Flags.run(ctx, term, paths, c.Target, func(ctx context.Context, t *loadtest.Trial) (*loadtest.Comparison, error) {
		return t.Latency(ctx, loadtest.Load{ReportsPerSecond: c.Rate, LiveCalls: c.LiveCalls, Duration: c.Duration})
	})
}

// loadtestChild is the process in which a trial runs each server.
type loadtestChild struct{}

func (loadtestChild) Run(ctx context.Context, term *Terminal) error {
	return loadtest.ServeChild(ctx, term.In, term.Out)
}

const defaultStreams, defaultCallers = 4, 128

func (f *trialFlags) trial(paths []loadtest.Path) (*loadtest.Trial, error) {
	self, err := os.Executable()
	t := &loadtest.Trial{
		Traffic: workload.Default(f.Workload, time.Time{}), Policy: f.Policy, Paths: paths,
		Batch: f.Batch, Unary: f.Unary, Senders: cmp.Or(f.Senders, defaultStreams),
		Child: []string{self, "loadtest", "child"}, ProfileDir: f.Profile,
	}
	t.Traffic.Tenants, t.Traffic.Seed = f.Tenants, f.Seed
	t.Traffic.AnswerRate, t.Traffic.MeanTalk, t.Traffic.TurnEvery = f.AnswerRate, f.CallLength, f.TurnInterval
	if f.Unary {
		t.Senders = cmp.Or(f.Senders, defaultCallers)
	}
	if len(f.Only) > 0 {
		t.Paths = f.Only
	}
	return t, err
}

func (f *trialFlags) run(ctx context.Context, term *Terminal, paths []loadtest.Path, target targetFlags,
	measure func(context.Context, *loadtest.Trial) (*loadtest.Comparison, error),
) error {
	if target.Target != "" {
		paths = []loadtest.Path{loadtest.Callfold}
	}
	t, err := f.trial(paths)
	if err != nil {
		return err
	}
	if target.Tenant != "" {
		t.Traffic.Tenants, t.Traffic.TenantPrefix = 1, target.Tenant
	}
	if target.Target != "" {
		if target.Tenant == "" && os.Getenv("CALLFOLD_PLATFORM_KEY") == "" {
			return errors.New("--target needs CALLFOLD_PLATFORM_KEY, or --tenant and that tenant's CALLFOLD_API_KEY")
		}
		conn, err := (&remote{Addr: target.Target, Platform: true}).dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		// A deployment keeps the calls of earlier runs, so each run needs ids of its own.
		t.Target, t.Traffic.Seed, t.Traffic.TenantPrefix = conn, rand.Uint64(), cmp.Or(target.Tenant, "loadtest")
	}
	if t.Dir, err = os.MkdirTemp(f.Dir, "callfold-loadtest-"); err != nil {
		return err
	}
	defer os.RemoveAll(t.Dir)

	ctx, cancel := context.WithTimeoutCause(ctx, f.Timeout, fmt.Errorf("the load test did not finish in %s; raise --timeout, or send less", f.Timeout))
	defer cancel()
	stages := &stageBars{out: term.Err}
	t.Progress = stages.show
	result, err := measure(ctx, t)
	if stages.finish(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	if err := cmp.Or(f.print(term.Out, result), result.Err()); err != nil {
		return err
	}
	return f.draw(term.Err, result)
}

func (f *trialFlags) print(out io.Writer, result *loadtest.Comparison) error {
	if f.JSON {
		return json.NewEncoder(out).Encode(result)
	}
	fmt.Fprintf(out, "\n%s\n\n", result.Title())
	header, rows := result.Table()
	return printTable(out, header, rows)
}

func (f *trialFlags) draw(log io.Writer, result *loadtest.Comparison) error {
	if f.Chart == "" && f.JSON {
		return nil
	}
	var svg bytes.Buffer
	file := cmp.Or(f.Chart, "loadtest-"+result.Test+".svg")
	if err := result.WriteChart(&svg); err != nil {
		return err
	}
	if err := os.WriteFile(file, svg.Bytes(), 0o644); err != nil {
		return err
	}
	fmt.Fprintf(log, "\nThe chart is in %s\n", file)
	return nil
}

// stageBars shows a trial's stages: a bar on a terminal for one that can be counted, and otherwise a line.
type stageBars struct {
	out   io.Writer
	stage string
	bars  *mpb.Progress
	bar   *mpb.Bar
}

func (s *stageBars) show(stage string, done, total int) {
	if stage != s.stage {
		s.finish()
		s.stage = stage
		if file, ok := s.out.(*os.File); !ok || total == 0 || !term.IsTerminal(int(file.Fd())) {
			fmt.Fprintf(s.out, "%s...\n", stage)
			return
		}
		s.bars = mpb.New(mpb.WithOutput(s.out), mpb.WithWidth(40))
		s.bar = s.bars.AddBar(int64(total), mpb.PrependDecorators(decor.Name(stage, decor.WC{W: 12, C: decor.DindentRight})),
			mpb.AppendDecorators(decor.CountersNoUnit("%d of %d reports, "), decor.Elapsed(decor.ET_STYLE_GO)))
	}
	if s.bar != nil {
		s.bar.SetCurrent(int64(done))
	}
}

func (s *stageBars) finish() {
	if s.bar != nil {
		s.bar.Abort(false) // which does nothing to one that is complete
		s.bars.Wait()
		s.bar = nil
	}
}
