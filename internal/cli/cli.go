// Package cli is the command line: one file a command, holding its flags and its printing.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"syscall"
	_ "time/tzdata" // zones must work in a bare container

	"github.com/alecthomas/kong"
	"github.com/willabides/kongplete"

	"github.com/callfold/callfold/internal/devstack"
)

type commands struct {
	Dev       devCommand       `cmd:"" help:"Start local stores and a server, with demo traffic."`
	Serve     serveCommand     `cmd:"" help:"Run the server on the stores that the environment names."`
	Keys      keysCommand      `cmd:"" help:"Manage API keys."`
	Calls     callsCommand     `cmd:"" help:"Get, list and watch calls."`
	SetAside  setAsideCommand  `cmd:"" help:"See, retry or discard calls that could not be stored."`
	Send      sendCommand      `cmd:"" help:"Send a file of reports, or of a provider's payloads."`
	Query     queryCommand     `cmd:"" help:"Ask for metrics, by time and by dimensions."`
	Funnel    funnelCommand    `cmd:"" help:"Show how many calls reached each status, and the time between."`
	Compare   compareCommand   `cmd:"" help:"Say whether a rate differs between agent versions, languages or the like."`
	Metrics   metricsCommand   `cmd:"" help:"List metrics, and define your own."`
	Views     viewsCommand     `cmd:"" help:"Manage refreshable views."`
	BI        biCommand        `cmd:"" name:"bi" help:"Manage read-only ClickHouse logins for BI tools."`
	Webhooks  webhooksCommand  `cmd:"" help:"Manage the URLs that voice providers report to."`
	Loadtest  loadtestCommand  `cmd:"" help:"Measure callfold against writing straight to PostgreSQL."`
	Reconcile reconcileCommand `cmd:"" help:"Check that ClickHouse agrees with PostgreSQL, and mend it with --repair."`
	Rebuild   rebuildCommand   `cmd:"" help:"Recreate ClickHouse's facts and counters from PostgreSQL, beside live traffic."`
	Import    importCommand    `cmd:"" help:"Load finished calls from a file or a PostgreSQL table."`
	Doctor    doctorCommand    `cmd:"" help:"Check the stores, and say what to run for each finding."`
	Estimate  estimateCommand  `cmd:"" help:"Watch your own call table, and compare its changes with what callfold would write."`
	Erase     eraseCommand     `cmd:"" help:"Remove one person from every store, for good. Counts stay as they are."`

	Version    versionCommand    `cmd:"" help:"Print the version."`
	Completion completionCommand `cmd:"" help:"Print the line that sets up completion in your shell."`
}

// A Terminal is where a command reads and prints: results go to Out, progress and logs to Err.
type Terminal struct {
	In       io.Reader
	Out, Err io.Writer
}

// open returns the named file or, for "-", standard input.
func (t *Terminal) open(name string) (io.ReadCloser, error) {
	if name == "-" {
		return io.NopCloser(t.In), nil
	}
	return os.Open(name)
}

// gcPercent trades memory for CPU. The live heap is a few batches, so at Go's default it is collected dozens of times a second.
const gcPercent = 250

// Main runs the process's command line and returns its exit status.
func Main() int {
	devstack.RunIfChild()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return Run(ctx, os.Args[1:], &Terminal{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
}

// exit carries kong's request to exit, after printing help, out of the parser.
type exit int

// Run runs one command and returns its exit status. A command's Run method may take a context.Context and a *Terminal.
func Run(ctx context.Context, args []string, term *Terminal) (status int) {
	defer func() {
		if fault := recover(); fault != nil {
			code, ok := fault.(exit)
			if !ok {
				panic(fault)
			}
			status = int(code)
		}
	}()
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == "help":
		args = slices.Concat(args[1:], []string{"--help"})
	case args[0] == "--version":
		args = []string{"version"}
	}
	if err := run(ctx, args, term); err != nil {
		fmt.Fprintf(term.Err, "callfold: %s\n", explain(err))
		if _, usage := errors.AsType[*kong.ParseError](err); usage {
			fmt.Fprintln(term.Err, "Run with --help for the usage.")
			return 2
		}
		return 1
	}
	return 0
}

func run(ctx context.Context, args []string, term *Terminal) error {
	fromDev, err := loadDevEnv()
	if err != nil {
		return err
	}
	parser, err := kong.New(new(commands),
		kong.Name("callfold"),
		kong.Description("Folds call status reports into one PostgreSQL row a call, and exact live counters in ClickHouse."),
		kong.Writers(term.Out, term.Err),
		kong.Exit(func(code int) { panic(exit(code)) }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(term),
		kong.Configuration(func(r io.Reader) (kong.Resolver, error) { return readConfig(r, fromDev) }),
	)
	if err != nil {
		return err
	}
	kongplete.Complete(parser)
	command, err := parser.Parse(args)
	if err != nil {
		return err
	}
	return command.Run()
}
