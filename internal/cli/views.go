package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/alecthomas/kong"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type viewsCommand struct {
	Plan    viewChangesCommand `cmd:"" help:"Show how the views differ from their definitions."`
	Apply   viewChangesCommand `cmd:"" help:"Build, replace and drop views now, and wait for them."`
	Status  viewStatesCommand  `cmd:"" help:"Show each view's last success, drift and any error."`
	Refresh viewStatesCommand  `cmd:"" help:"Refresh views now."`
}

type viewFlags struct {
	metricsOutput
	Name string `arg:"" optional:"" help:"Only the view of this report or metric."`
}

// request prefers the platform key, since the built-in reports are the platform's.
func (f *viewFlags) request() *pb.ViewsRequest {
	f.Platform = true
	return &pb.ViewsRequest{Tenant: f.Tenant, Name: f.Name}
}

type viewChangesCommand struct{ viewFlags }

func (c *viewChangesCommand) Run(ctx context.Context, term *Terminal, parsed *kong.Context) error {
	method := pb.MetricsServiceClient.PlanViews
	if parsed.Selected().Name == "apply" {
		method = pb.MetricsServiceClient.ApplyViews
	}
	return showAnswer(ctx, term, &c.metricsOutput, method, c.request(), printViewChanges)
}

func printViewChanges(term *Terminal, res *pb.ViewChanges) error {
	if len(res.Changes) == 0 {
		_, err := fmt.Fprintln(term.Out, "The views match their definitions.")
		return err
	}
	var rows [][]string
	for _, change := range res.Changes {
		rows = append(rows, []string{change.Action, change.Name, showOwner(change.Tenant), change.Reason})
	}
	return printTable(term.Out, []string{"action", "view", "tenant", "reason"}, rows)
}

type viewStatesCommand struct{ viewFlags }

func (c *viewStatesCommand) Run(ctx context.Context, term *Terminal, parsed *kong.Context) error {
	method, refresh := pb.MetricsServiceClient.ListViews, parsed.Selected().Name == "refresh"
	if refresh {
		method = pb.MetricsServiceClient.RefreshViews
	}
	res, err := askMetrics(ctx, &c.remote, method, c.request())
	if err != nil {
		return err
	}
	var rows [][]string
	var failed []string
	for _, v := range res.Views {
		took := noValue
		if v.LastDurationSeconds != nil {
			took = fmt.Sprintf("%.2fs", *v.LastDurationSeconds)
		}
		cause, _, _ := strings.Cut(cmp.Or(v.Error, v.Drift), "\n")
		rows = append(rows, []string{v.Name, showOwner(v.Tenant), v.State, v.Materialize.Every, v.Materialize.Window, showTime(v.LastSuccess), took, cause})
		if v.Error != "" {
			failed = append(failed, v.Name)
		}
	}
	if c.JSON {
		err = printJSON(term.Out, res)
	} else {
		err = printTable(term.Out, []string{"view", "tenant", "state", "every", "window", "last success", "took", "problem"}, rows)
	}
	if refresh && failed != nil {
		return fmt.Errorf("could not refresh %s", strings.Join(failed, ", "))
	}
	return err
}
