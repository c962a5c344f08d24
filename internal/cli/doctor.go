package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/callfold/callfold/internal/inspect"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/mviews"
	"github.com/callfold/callfold/statecache"
)

type doctorCommand struct {
	server.Stores `group:"Stores"`
	SourceURL     string                `name:"source-url" env:"CALLFOLD_SOURCE_URL" group:"Stores" placeholder:"URL" help:"Your own PostgreSQL database, if it is not callfold's."`
	Durability    statecache.Durability `env:"CALLFOLD_DURABILITY" enum:"aof,replica,managed" default:"aof" help:"The server's setting: ${enum}."`
	SlotMiB       uint32                `name:"slot-mib" default:"1024" help:"The WAL that a replication slot may keep."`
	JSON          bool                  `help:"Print JSON."`
}

func (c *doctorCommand) Run(ctx context.Context, term *Terminal) (err error) {
	if c.RedisURL+c.PostgresURL+c.ClickHouseURL+c.SourceURL == "" {
		return server.Unset("CALLFOLD_POSTGRES_URL")
	}
	d := inspect.Doctor{RedisPrefix: c.RedisPrefix, Durability: c.Durability, SlotBytes: int64(c.SlotMiB) << 20}
	given := func(url, variable string) bool {
		if url == "" {
			fmt.Fprintf(term.Err, "%s is not set, so that store is not checked.\n", variable)
		}
		return url != ""
	}
	if given(c.RedisURL, "CALLFOLD_REDIS_URL") {
		if d.Redis, err = statecache.Open(statecache.Options{URL: c.RedisURL, Prefix: c.RedisPrefix}); err != nil {
			return err
		}
		defer d.Redis.Close()
	}
	if given(c.PostgresURL, "CALLFOLD_POSTGRES_URL") {
		if d.Postgres, err = records.Open(c.PostgresURL); err != nil {
			return err
		}
		defer d.Postgres.Close()
	}
	if c.SourceURL != "" && c.SourceURL != c.PostgresURL {
		if d.Source, err = records.Open(c.SourceURL); err != nil {
			return err
		}
		defer d.Source.Close()
	}
	if given(c.ClickHouseURL, "CALLFOLD_CLICKHOUSE_URL") {
		if d.ClickHouse, err = mviews.Open(c.ClickHouseURL); err != nil {
			return err
		}
		defer d.ClickHouse.Close()
	}
	reports := d.Examine(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.print(term.Out, reports)
}

func (c *doctorCommand) print(w io.Writer, reports []*inspect.Report) (err error) {
	var b strings.Builder
	problems := 0
	for _, r := range reports {
		b.WriteString(strings.TrimSpace(r.Store + " " + r.Version))
		if len(r.Findings) == 0 {
			b.WriteString(": nothing to change")
		}
		b.WriteString("\n\n")
		for _, f := range r.Findings {
			if f.Severity == inspect.Problem {
				problems++
			}
			fmt.Fprintf(&b, "  %s: %s\n", f.Severity, strings.TrimSpace(f.Check+" "+f.Subject))
			for line := range strings.SplitSeq(text.WrapSoft(f.Found, 96)+"\n"+text.WrapSoft(f.Advice, 96), "\n") {
				fmt.Fprintf(&b, "    %s\n", strings.TrimSpace(line))
			}
			for _, line := range f.Fix {
				fmt.Fprintf(&b, "      %s\n", line)
			}
			b.WriteString("\n")
		}
	}
	if c.JSON {
		err = printResult(w, map[string][]*inspect.Report{"stores": reports})
	} else {
		_, err = io.WriteString(w, printable(strings.TrimSuffix(b.String(), "\n")))
	}
	if err == nil && problems > 0 {
		return fmt.Errorf("problems found: %d", problems)
	}
	return err
}
