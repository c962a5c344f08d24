package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/callfold/callfold/internal/importer"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/mviews"
)

type importCommand struct {
	File string `arg:"" optional:"" help:"A CSV or JSON Lines file, or - for standard input."`

	Table     string `xor:"rows" group:"From PostgreSQL" placeholder:"NAME" help:"Read this table or view."`
	Query     string `xor:"rows" group:"From PostgreSQL" placeholder:"SQL" help:"Read what this query returns."`
	SourceURL string `name:"source-url" env:"CALLFOLD_SOURCE_URL" group:"From PostgreSQL" placeholder:"URL" help:"Their database; the default is callfold's own."`

	Format    string            `enum:",csv,jsonl,asterisk" default:"" group:"Reading" placeholder:"F" help:"csv, jsonl or asterisk; the first two are told apart unasked."`
	Map       map[string]string `mapsep:"none" group:"Reading" placeholder:"FIELD=COLUMN" help:"Where a field is, such as talk_seconds=Length or labels.plan=Plan."`
	Set       map[string]string `mapsep:"none" group:"Reading" placeholder:"FIELD=VALUE" help:"A value for the rows that have none, such as currency=USD."`
	Status    map[string]string `mapsep:"none" group:"Reading" placeholder:"WORD=STATUS" help:"What one of the source's statuses means, such as hungup=COMPLETED."`
	TZ        string            `name:"tz" group:"Reading" placeholder:"ZONE" help:"The zone of times that state none, and of the days of --verify."`
	DateOrder string            `enum:",dmy,mdy" default:"" group:"Reading" placeholder:"dmy|mdy" help:"How to read a date such as 03/04/2026."`
	Decimal   string            `enum:",point,comma" default:"" group:"Reading" placeholder:"point|comma" help:"The decimal mark, for a number such as 1,234."`
	Encoding  string            `group:"Reading" placeholder:"NAME" help:"The file's encoding, such as windows-1252; the default is UTF-8."`

	Tenant string `placeholder:"NAME" help:"Whose calls they are. The default is the tenant that each row names, or else \"default\"."`
	DryRun bool   `xor:"mode" help:"Show how the first rows would be read, and store nothing."`
	Verify bool   `xor:"mode" help:"Compare the source with callfold day by day, and store nothing."`
	upkeepFlags

	badRows int
	// size is that of the file, if it is known, and read how much of it has been.
	size int64
	read atomic.Int64
}

// namedBadRows keeps a file that is wrong throughout from flooding the terminal.
const namedBadRows = 1000

func (c *importCommand) Run(ctx context.Context, term *Terminal) error {
	in := term.In
	if c.File != "" && c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil {
			c.size = info.Size()
		}
		in = file
	}
	source, err := c.openSource(ctx, in)
	if err != nil {
		return err
	}
	defer source.Close()
	if c.DryRun && len(source.Mapping) > 0 {
		fmt.Fprintf(term.Err, "Reading %s.\n", printable(strings.Join(source.Mapping, ", ")))
	}
	if len(source.Unused) > 0 {
		fmt.Fprintf(term.Err, "Leaving out the columns %s; keep one with --map labels.NAME=COLUMN.\n", printable(strings.Join(source.Unused, ", ")))
	}
	onBad := func(bad *importer.BadRow) {
		if c.badRows++; c.badRows <= namedBadRows {
			fmt.Fprintln(term.Err, printable(bad.Error()))
		}
	}
	switch {
	case c.DryRun:
		err = c.preview(ctx, term, source, onBad)
	case c.Verify:
		err = c.verify(ctx, term, source, onBad)
	default:
		err = c.withStores(ctx, func(store *records.Store, views *mviews.Store) error {
			return c.load(ctx, term, &importer.Loader{Store: store, Views: views}, source, onBad)
		})
	}
	if err == nil && c.badRows > 0 {
		return fmt.Errorf("bad rows were left out: %d; mend them and run this again, which repeats nothing", c.badRows)
	}
	return err
}

func (c *importCommand) openSource(ctx context.Context, in io.Reader) (_ *importer.Source, err error) {
	opts := importer.Options{
		Tenant: c.Tenant, Format: c.Format, Map: c.Map, Set: c.Set, Statuses: c.Status,
		DateOrder: c.DateOrder, Decimal: c.Decimal, Encoding: c.Encoding,
	}
	if c.TZ != "" {
		if opts.Zone, err = time.LoadLocation(c.TZ); err != nil {
			return nil, fmt.Errorf("--tz: %w; use a name such as Asia/Kolkata", err)
		}
	}
	query := importer.Query{URL: cmp.Or(c.SourceURL, c.PostgresURL), Table: c.Table, SQL: c.Query}
	switch {
	case (c.File == "") == (c.Table+c.Query == ""):
		return nil, errors.New("name one source: a file, --table or --query")
	case c.File != "":
		return importer.OpenFile(c.File, io.TeeReader(in, byteCounter{&c.read}), opts)
	case query.URL == "":
		return nil, server.Unset("CALLFOLD_POSTGRES_URL")
	default:
		return importer.OpenPostgres(ctx, query, opts)
	}
}

type byteCounter struct{ n *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) {
	c.n.Add(int64(len(p)))
	return len(p), nil
}

func (c *importCommand) load(ctx context.Context, term *Terminal, loader *importer.Loader, source *importer.Source, onBad func(*importer.BadRow)) error {
	began := time.Now()
	err := c.withProgress(term, loader.Counts.Calls, onBad, func(onBad func(*importer.BadRow)) error {
		loader.OnBad = onBad
		return loader.Load(ctx, source)
	})
	if err == nil {
		return c.printCounts(term, &loader.Counts, time.Since(began))
	}
	if calls := loader.Counts.Calls(); calls > 0 {
		fmt.Fprintf(term.Err, "Stopped after %d calls; run the command again to go on from there.\n", calls)
	}
	return err
}

// withProgress prints how far work has come while it runs. Bad rows come back to this goroutine, so that it alone prints.
func (c *importCommand) withProgress(term *Terminal, calls func() int64, onBad func(*importer.BadRow), work func(onBad func(*importer.BadRow)) error) error {
	bad, done := make(chan *importer.BadRow), make(chan error, 1)
	go func() { done <- work(func(row *importer.BadRow) { bad <- row }) }()
	began, progress := time.Now(), time.Tick(progressEvery)
	for {
		select {
		case row := <-bad:
			onBad(row)
		case <-progress:
			c.printProgress(term, calls(), time.Since(began))
		case err := <-done:
			return err
		}
	}
}
