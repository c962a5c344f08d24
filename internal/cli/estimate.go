package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/callfold/callfold/internal/inspect"
	"github.com/callfold/callfold/internal/server"
)

type estimateCommand struct {
	Table        string            `required:"" placeholder:"NAME" help:"Your table with a row for each call."`
	For          time.Duration     `default:"15m" help:"How long to watch, up to 24h. Ctrl-C ends it sooner, with a result."`
	SourceURL    string            `name:"source-url" env:"CALLFOLD_SOURCE_URL" placeholder:"URL" help:"The table's database; the default is callfold's own."`
	IDColumn     string            `name:"id-column" placeholder:"NAME" help:"The column that tells calls apart; the default is the primary key."`
	StatusColumn string            `default:"status" help:"The column of the call's status."`
	ConfigColumn string            `placeholder:"NAME" help:"The column of the agent's config, which callfold stores once; the default is agent_config."`
	Status       map[string]string `mapsep:"none" placeholder:"WORD=STATUS" help:"What one of the table's statuses means, such as hungup=COMPLETED."`
	JSON         bool              `help:"Print JSON."`
	database
	Writes server.WritePolicy `embed:"" group:"Write policy"`
}

func (c *estimateCommand) Run(ctx context.Context, term *Terminal) error {
	policy, err := c.Writes.Policy()
	url := cmp.Or(c.SourceURL, c.PostgresURL)
	switch {
	case err != nil:
		return err
	case url == "":
		return errors.New("CALLFOLD_SOURCE_URL is not set; set it to the URL of the table's database")
	case c.For <= 0 || c.For > 24*time.Hour:
		return errors.New("--for must be above 0 and at most 24h")
	}
	e, err := inspect.Watch(ctx, inspect.EstimateOptions{
		URL: url, Table: c.Table, IDColumn: c.IDColumn, StatusColumn: c.StatusColumn, ConfigColumn: c.ConfigColumn,
		Statuses: c.Status, Policy: policy, For: c.For,
		Watching: func(table string) {
			fmt.Fprintf(term.Err, "Watching %s for %s. Ctrl-C ends it sooner, with a result.\n", printable(table), c.For)
		},
	})
	if err != nil {
		return err
	}
	if len(e.UnknownStatuses) > 0 {
		fmt.Fprintf(term.Err, "These statuses are not known: %q. Say what each means, as in --status WORD=COMPLETED.\n", e.UnknownStatuses)
	}
	if c.JSON {
		err = printResult(term.Out, e)
	} else {
		err = printEstimate(term.Out, e)
	}
	if err == nil && e.Calls == 0 {
		return errors.New("no call went from its insert to an outcome, so there is nothing to compare; watch for longer with --for")
	}
	return err
}

func printEstimate(w io.Writer, e *inspect.Estimate) error {
	fmt.Fprintf(w, "In %.0f s, %s had %d changes, %d of them inserts, and sent %s: %s a day at this rate.\n", e.Seconds, printable(e.Table),
		e.Seen.Changes, e.Inserts, inspect.Size(float64(e.Seen.Bytes)), inspect.Size(float64(e.Seen.Bytes)/e.Seconds*(24*time.Hour).Seconds()))
	if e.Holes > 0 {
		fmt.Fprintf(w, "%d updates left a large value out as \"unchanged TOAST\"; see `callfold doctor`.\n", e.Holes)
	}
	if e.Calls == 0 {
		return nil
	}
	fmt.Fprintf(w, "%d calls were seen from insert to outcome. %d had not ended and are left out.\n\n", e.Calls, e.Unfinished)
	row := func(name, format string, today, callfold int64) []string {
		each := func(n int64) string { return fmt.Sprintf(format, float64(n)/float64(e.Calls)) }
		return []string{name, each(today), each(callfold), fmt.Sprintf("%+.0f%%", 100*float64(callfold-today)/float64(today))}
	}
	return printTable(w, []string{"for each call", "today", "callfold", "difference"}, [][]string{
		row("row changes", "%.2f", e.Today.Changes, e.Callfold.Changes),
		row("CDC bytes", "%.0f", e.Today.Bytes, e.Callfold.Bytes),
	})
}
