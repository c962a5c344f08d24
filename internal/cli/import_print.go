package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/importer"
	"github.com/callfold/callfold/internal/records"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

const (
	progressEvery = 2 * time.Second
	previewRows   = 20
)

func (c *importCommand) printProgress(term *Terminal, calls int64, spent time.Duration) {
	line := fmt.Sprintf("%d calls, %.0f a second", calls, float64(calls)/spent.Seconds())
	if c.size > 0 {
		line += fmt.Sprintf(", %d%% of the file", 100*c.read.Load()/c.size)
	}
	fmt.Fprintln(term.Err, line)
}

func (c *importCommand) printCounts(term *Terminal, n *importer.Counts, spent time.Duration) error {
	unchanged := n.Unchanged.Load() + n.Resumed.Load()
	if lost := n.Lost.Load(); lost > 0 {
		fmt.Fprintf(term.Err, "Calls that the source stopped updating over 72 hours ago are stored as LOST: %d.\n", lost)
	}
	printUnfinished(term, int(n.Unfinished.Load()))
	if c.JSON {
		_, err := fmt.Fprintf(term.Out, `{"added":%d,"updated":%d,"unchanged":%d,"unfinished":%d,"bad_rows":%d}`+"\n",
			n.Added.Load(), n.Updated.Load(), unchanged, n.Unfinished.Load(), c.badRows)
		return err
	}
	_, err := fmt.Fprintf(term.Out, "Imported in %.1f s: %d added, %d updated, %d already there.\n", spent.Seconds(), n.Added.Load(), n.Updated.Load(), unchanged)
	return err
}

func printUnfinished(term *Terminal, calls int) {
	if calls > 0 {
		fmt.Fprintf(term.Err, "Calls that may still be going on are left out: %d.\n", calls)
	}
}

func (c *importCommand) preview(ctx context.Context, term *Terminal, source *importer.Source, onBad func(*importer.BadRow)) error {
	calls, unfinished, err := source.Preview(ctx, previewRows, onBad)
	if err != nil {
		return err
	}
	printUnfinished(term, unfinished)
	defer fmt.Fprintf(term.Err, "Nothing was stored. This shows up to %d rows; --json gives all their fields.\n", previewRows)
	if !c.JSON {
		return printPreview(term, calls)
	}
	for _, call := range calls {
		if err := printJSON(term.Out, call); err != nil {
			return err
		}
	}
	return nil
}

// printPreview shows the values that a wrong zone, date order or decimal mark would change.
func printPreview(term *Terminal, calls []*pb.Call) error {
	var rows [][]string
	for _, c := range calls {
		rows = append(rows, []string{
			c.Tenant, c.CallId, c.Status.String(), showTime(c.StartedAt), showTime(c.EndedAt),
			showFigure(c.TalkSeconds, " s"), strings.TrimSpace(c.Cost + " " + c.Currency), c.From, c.To,
		})
	}
	return printTable(term.Out, []string{"tenant", "call id", "status", "started", "ended", "talk", "cost", "from", "to"}, rows)
}

func (c *importCommand) verify(ctx context.Context, term *Terminal, source *importer.Source, onBad func(*importer.BadRow)) error {
	store, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer store.Close()
	var comparison *importer.Comparison
	err = c.withProgress(term, source.Read.Load, onBad, func(onBad func(*importer.BadRow)) (err error) {
		comparison, err = importer.Verify(ctx, store, source, onBad)
		return err
	})
	if err != nil {
		return err
	}
	var rows [][]string
	differing := 0
	for _, day := range comparison.Days {
		verdict := "same"
		if !day.Agrees() {
			differing++
			verdict = fmt.Sprintf("%d missing, %d different, %d only in callfold",
				day.Missing, day.Different, max(day.Callfold.Calls-day.Source.Calls+day.Missing, 0))
		}
		row, ours := []string{day.Date}, totalsCells(day.Callfold)
		for i, theirs := range totalsCells(day.Source) {
			row = append(row, theirs+" / "+ours[i])
		}
		rows = append(rows, append(row, verdict))
	}
	if c.JSON {
		err = printResult(term.Out, comparison)
	} else {
		err = printTable(term.Out, []string{"day", "calls (source / callfold)", "answered", "talk seconds", "cost", "verdict"}, rows)
		for _, example := range comparison.Examples {
			fmt.Fprintln(term.Err, example)
		}
	}
	printUnfinished(term, comparison.Unfinished)
	if err == nil && differing > 0 {
		return fmt.Errorf("%d of %d days differ; import again to add what is missing", differing, len(comparison.Days))
	}
	return err
}

func totalsCells(t records.Totals) []string {
	return []string{strconv.FormatInt(t.Calls, 10), strconv.FormatInt(t.Answered, 10), t.TalkSeconds.Round(3).String(), t.Cost.String()}
}
