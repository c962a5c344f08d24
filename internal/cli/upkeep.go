package cli

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/upkeep"
	"github.com/callfold/callfold/mviews"
)

// upkeepFlags are those of a command that works on PostgreSQL and ClickHouse directly.
type upkeepFlags struct {
	database
	ClickHouseURL string `name:"clickhouse-url" env:"CALLFOLD_CLICKHOUSE_URL" placeholder:"URL" help:"ClickHouse; prefer the variable, since the URL holds a password."`
	JSON          bool   `name:"json" help:"Print the result as JSON."`
}

// withStores runs do on PostgreSQL, with its schema up to date, and ClickHouse.
func (f *upkeepFlags) withStores(ctx context.Context, do func(*records.Store, *mviews.Store) error) error {
	if f.ClickHouseURL == "" {
		return server.Unset("CALLFOLD_CLICKHOUSE_URL")
	}
	views, err := mviews.Open(f.ClickHouseURL)
	if err != nil {
		return err
	}
	defer views.Close()
	store, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	return do(store, views)
}

// withKeeper runs do with a keeper that shows its progress.
func (f *upkeepFlags) withKeeper(ctx context.Context, term *Terminal, do func(*upkeep.Keeper) error) error {
	return f.withStores(ctx, func(store *records.Store, views *mviews.Store) error {
		keeper := upkeep.New(store, views)
		keeper.Progress = upkeepProgress(term.Err)
		return do(keeper)
	})
}

// upkeepProgress prints a line every few seconds, which suits a log as well as a terminal.
func upkeepProgress(w io.Writer) func(done, total int64) {
	began := time.Now()
	var last time.Time
	return func(done, total int64) {
		if done == 0 || time.Since(last) < 2*time.Second {
			return
		}
		last = time.Now()
		left := time.Duration(float64(time.Since(began)) * float64(total-done) / float64(done))
		fmt.Fprintf(w, "%d of about %d calls (%d%%), %s left\n", done, total, 100*done/total, left.Round(time.Second))
	}
}
