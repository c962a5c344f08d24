package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/upkeep"
)

type reconcileCommand struct {
	upkeepFlags
	Repair bool      `help:"Mend what differs."`
	Since  time.Time `format:"2006-01-02" placeholder:"YYYY-MM-DD" help:"Only calls that started on or after this UTC day."`
}

func (c *reconcileCommand) Run(ctx context.Context, term *Terminal) error {
	return c.withKeeper(ctx, term, func(keeper *upkeep.Keeper) error {
		check, err := keeper.Reconcile(ctx, c.Since, c.Repair)
		if err != nil {
			return err
		}
		if c.JSON {
			err = printResult(term.Out, check)
		} else {
			err = printCheck(term.Out, check)
		}
		switch {
		case err != nil || check.Agrees():
			return err
		case slices.ContainsFunc(check.Differences, func(d records.Difference) bool { return d.Part == records.PartRetired && d.Surplus < 0 }):
			return errors.New("ClickHouse has lost facts of calls that retention dropped from PostgreSQL; " +
				"--repair mends everything else, but only a backup of ClickHouse has those, and --since leaves their days out")
		case c.Repair:
			return errors.New("ClickHouse still differs from PostgreSQL; run `callfold rebuild`")
		}
		return errors.New("ClickHouse differs from PostgreSQL; run `callfold reconcile --repair`")
	})
}

func printCheck(w io.Writer, check *records.Check) error {
	mended := map[bool]string{true: "mended", false: "not mended"}
	for _, fault := range check.Faults {
		fmt.Fprintf(w, "In ClickHouse, %s: %s.\n", fault, mended[check.Restored])
	}
	if len(check.Faults) > 0 && !check.Restored {
		return nil
	}
	if len(check.Differences) > 0 {
		var rows [][]string
		for _, d := range check.Differences {
			what := "values differ"
			if d.Surplus != 0 {
				what = fmt.Sprintf("%+d calls", d.Surplus)
			}
			rows = append(rows, []string{d.Tenant, d.Day, string(d.Part), what, mended[d.Mended]})
		}
		if err := printTable(w, []string{"tenant", "day", "in", "difference", "state"}, rows); err != nil {
			return err
		}
		fmt.Fprintf(w, "Differences: %d found, %d mended, %d listed.\n", check.Found, check.Mended, len(rows))
	}
	fmt.Fprintf(w, "Checked %d calls", check.Calls)
	if check.Retired > 0 {
		fmt.Fprintf(w, ", and counted %d that only ClickHouse still holds,", check.Retired)
	}
	_, err := fmt.Fprintf(w, " in %s.\n", check.FinishedAt.Sub(check.StartedAt).Round(time.Millisecond))
	if check.Agrees() {
		_, err = fmt.Fprintln(w, "ClickHouse agrees with PostgreSQL.")
	}
	return err
}
