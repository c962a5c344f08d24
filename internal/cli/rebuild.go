package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/callfold/callfold/internal/upkeep"
)

type rebuildCommand struct {
	upkeepFlags
	Abort bool `help:"Give up an unfinished rebuild, and drop its tables."`
}

func (c *rebuildCommand) Run(ctx context.Context, term *Terminal) error {
	return c.withKeeper(ctx, term, func(keeper *upkeep.Keeper) error {
		if c.Abort {
			return keeper.AbortRebuild(ctx)
		}
		began := time.Now()
		result, err := keeper.Rebuild(ctx)
		if err != nil {
			fmt.Fprintln(term.Err, "The rebuild is unfinished. Run it again to go on, or with --abort to give it up.")
			return err
		} else if c.JSON {
			return printResult(term.Out, result)
		}
		if !result.ResumedAt.IsZero() {
			fmt.Fprintf(term.Out, "Went on from the calls that started at %s.\n", result.ResumedAt.Format(time.RFC3339))
		}
		if result.Retired > 0 {
			fmt.Fprintf(term.Out, "Kept %d calls that only ClickHouse still holds.\n", result.Retired)
		}
		if result.CarriedDays > 0 {
			fmt.Fprintf(term.Out, "Kept the old counters of %d days whose facts are lost; `callfold reconcile` lists them.\n", result.CarriedDays)
		}
		_, err = fmt.Fprintf(term.Out, "Rebuilt %d calls in %s, and swapped them in.\n", result.Calls, time.Since(began).Round(time.Millisecond))
		return err
	})
}
