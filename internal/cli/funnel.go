package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type funnelCommand struct {
	metricsOutput
	selection
}

func (c *funnelCommand) Run(ctx context.Context, term *Terminal) error {
	return showAnswer(ctx, term, &c.metricsOutput, pb.MetricsServiceClient.Funnel,
		&pb.FunnelRequest{Tenant: c.Tenant, Where: c.Where, Since: c.Since, Until: c.Until, TimeZone: c.TZ}, printFunnel)
}

func printFunnel(term *Terminal, res *pb.FunnelResponse) error {
	var rows [][]string
	for _, step := range res.Steps {
		took := noValue
		if step.AvgSeconds != nil {
			took = fmt.Sprintf("%.1fs", *step.AvgSeconds)
		}
		rows = append(rows, []string{step.Status.String(), fmt.Sprintf("%.0f", step.GetCalls()), showShare(step.OfAll), showShare(step.OfPrevious), took})
	}
	err := printTable(term.Out, []string{"reached", "calls", "of all", "of previous", "mean time to it"}, rows)
	var outcomes []string
	for _, status := range slices.Sorted(maps.Keys(res.Outcomes)) {
		outcomes = append(outcomes, fmt.Sprintf("%s %.0f", status, res.Outcomes[status]))
	}
	if outcomes != nil {
		fmt.Fprintf(term.Out, "\nEnded: %s\n", strings.Join(outcomes, ", "))
	}
	printSource(term, res)
	return err
}
