package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callfold/callfold/loadtest/faults"
)

type loadtestFaultsCommand struct {
	Seed     uint64        `default:"1" help:"Fixes the reports, and the order and length of the faults."`
	Faults   int           `default:"200" help:"How many faults to cause."`
	Reports  int           `default:"1000000" help:"The least number of reports to send."`
	Rate     int           `default:"4000" help:"Reports a second."`
	Gateways int           `default:"3" help:"Gateway processes."`
	Hold     time.Duration `default:"500ms" help:"How long a fault lasts, on average."`
	Break    string        `enum:",append-only,shipment-lookup" default:"" placeholder:"SAFEGUARD" help:"Switch off append-only or shipment-lookup, to see the run fail."`
	JSON     bool          `help:"Print JSON."`
}

func (c *loadtestFaultsCommand) Run(ctx context.Context, term *Terminal) error {
	return withFaultSetup(ctx, term, c.Gateways, func(setup faults.Setup) error {
		result, err := faults.Run(ctx, faults.Options{
			Setup: setup, Seed: c.Seed, Faults: c.Faults, Reports: c.Reports, Rate: c.Rate, Hold: c.Hold, Break: faults.Safeguard(c.Break),
		})
		if err != nil {
			return err
		}
		if err := c.print(term, result); err != nil || len(result.Problems) == 0 {
			return err
		}
		return fmt.Errorf("the promise was broken:\n  %s", strings.Join(result.Problems, "\n  "))
	})
}

func (c *loadtestFaultsCommand) print(term *Terminal, result faults.Result) error {
	if c.JSON {
		return printResult(term.Out, result)
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(result.Faults)) {
		rows = append(rows, []string{name, strconv.Itoa(result.Faults[name])})
	}
	if err := printTable(term.Out, []string{"fault", "times"}, rows); err != nil {
		return err
	}
	verdict := "Nothing was lost or counted twice."
	if len(result.Problems) > 0 {
		verdict = "The check failed."
	}
	_, err := fmt.Fprintf(term.Out, "\n%d reports of %d calls through %d gateways in %.0f s; %d batches were sent again. %s\n",
		result.Reports, result.Calls, result.Gateways, result.Seconds, result.Retries, verdict)
	return err
}

type loadtestOutageCommand struct {
	Store  string        `arg:"" enum:"postgres,clickhouse" help:"The store to kill: postgres or clickhouse."`
	Length time.Duration `default:"1m" help:"How long it stays down."`
	Rate   int           `default:"7000" help:"Reports a second, before, during and after."`
	JSON   bool          `help:"Print JSON."`
}

func (c *loadtestOutageCommand) Run(ctx context.Context, term *Terminal) error {
	return withFaultSetup(ctx, term, 1, func(setup faults.Setup) error {
		r, err := faults.MeasureOutage(ctx, faults.Outage{Setup: setup, Store: faults.Store(c.Store), Length: c.Length, Rate: c.Rate})
		if err != nil {
			return err
		} else if c.JSON {
			return printResult(term.Out, r)
		}
		_, err = fmt.Fprintf(term.Out, "%s was down for %.1f s at %.0f reports a second. The backlog of %d calls drained in %.1f s, %.1f times as fast as it built.\n",
			r.Store, r.OutageSeconds, r.ReportsPerSecond, r.Backlog, r.DrainSeconds, r.Ratio)
		return err
	})
}

// withFaultSetup gives run a temporary folder. After a failure it keeps the gateways' logs, and drops the stores' data.
func withFaultSetup(ctx context.Context, term *Terminal, gateways int, run func(faults.Setup) error) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "callfold-faults-")
	if err != nil {
		return err
	}
	err = run(faults.Setup{Dir: dir, Serve: []string{self, "serve"}, Gateways: gateways, Progress: term.Err})
	if logs, _ := filepath.Glob(filepath.Join(dir, "*.log")); err != nil && ctx.Err() == nil && len(logs) > 0 {
		fmt.Fprintln(term.Err, "The gateways' logs are in", dir)
		dir = filepath.Join(dir, "stores")
	}
	return errors.Join(err, os.RemoveAll(dir))
}
