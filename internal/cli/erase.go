package cli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/callfold/callfold/internal/server"
	"github.com/callfold/callfold/internal/upkeep"
	"github.com/callfold/callfold/statecache"
)

type eraseCommand struct {
	Phone  string `required:"" placeholder:"NUMBER" help:"Their number, as reports give it; spaces and + - ( ) . do not matter."`
	Tenant string `default:"default" help:"Whose calls to look through."`
	DryRun bool   `help:"List their live and stored calls, and change nothing."`
	JSON   bool   `help:"Print the result as JSON."`

	Stores server.Stores `embed:"" group:"Stores"`
}

func (c *eraseCommand) Run(ctx context.Context, term *Terminal) error {
	config, err := server.DefaultConfig()
	switch {
	case err != nil:
		return err
	case c.Stores.RedisURL == "":
		return server.Unset("CALLFOLD_REDIS_URL")
	}
	cache, err := statecache.Open(statecache.Options{URL: c.Stores.RedisURL, Prefix: c.Stores.RedisPrefix, Marker: config.Writes.Marker})
	if err != nil {
		return err
	}
	defer cache.Close()
	stores := upkeepFlags{database: database{c.Stores.PostgresURL}, ClickHouseURL: c.Stores.ClickHouseURL}
	return stores.withKeeper(ctx, term, func(keeper *upkeep.Keeper) error {
		if c.DryRun {
			return c.list(ctx, term, keeper, cache)
		}
		return c.erase(ctx, term, keeper, cache)
	})
}

func (c *eraseCommand) erase(ctx context.Context, term *Terminal, keeper *upkeep.Keeper, cache *statecache.Cache) error {
	erased, err := keeper.Erase(ctx, cache, c.Tenant, c.Phone)
	if err != nil {
		return fmt.Errorf("the erasure is not complete; run it again: %w", err)
	}
	if erased.Calls+erased.Retired == 0 {
		fmt.Fprintf(term.Err, "No call of the tenant %q has this number. Its digits must be those that were reported, country code included.\n", c.Tenant)
	}
	if c.JSON {
		return printResult(term.Out, erased)
	}
	_, err = fmt.Fprintf(term.Out, "Calls erased: %d, and %d more that only ClickHouse held. Unused agent configs deleted: %d.\n", erased.Calls, erased.Retired, erased.Configs)
	return err
}

func (c *eraseCommand) list(ctx context.Context, term *Terminal, keeper *upkeep.Keeper, cache *statecache.Cache) error {
	keys, err := keeper.CallsOf(ctx, cache, c.Tenant, c.Phone)
	if err != nil {
		return err
	}
	defer fmt.Fprintln(term.Err, "Nothing was erased.")
	if c.JSON {
		return printResult(term.Out, upkeep.Erased{Calls: len(keys)})
	}
	var rows [][]string
	for _, key := range keys {
		rows = append(rows, []string{key.ID, strconv.Itoa(int(key.Attempt))})
	}
	return printTable(term.Out, []string{"call id", "attempt"}, rows)
}
