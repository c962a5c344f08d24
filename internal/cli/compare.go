package cli

import (
	"context"
	"fmt"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type compareCommand struct {
	metricsOutput
	Rate   string   `arg:"" help:"A CEL condition such as 'disposition == \"interested\"', or a metric such as connect_rate."`
	By     string   `required:"" placeholder:"DIM" help:"The dimension whose values to compare, such as agent_version."`
	Values []string `placeholder:"VALUE" help:"Compare only these values."`
	selection
	Confidence float64 `default:"0.95" help:"The chance that no verdict is ever false, however often you look."`
}

func (c *compareCommand) Run(ctx context.Context, term *Terminal) error {
	return showAnswer(ctx, term, &c.metricsOutput, pb.MetricsServiceClient.Compare, &pb.CompareRequest{
		Tenant: c.Tenant, Rate: c.Rate, By: c.By, Values: c.Values, Where: c.Where, Since: c.Since, Until: c.Until, TimeZone: c.TZ, Confidence: c.Confidence,
	}, c.print)
}

func (c *compareCommand) print(term *Terminal, res *pb.CompareResponse) error {
	var rows [][]string
	for _, v := range res.Variants {
		rows = append(rows, []string{
			v.Value, fmt.Sprintf("%.0f", v.GetCalls()), fmt.Sprintf("%.0f", v.GetSuccesses()), showShare(v.Rate), showShare(v.Low) + " to " + showShare(v.High),
		})
	}
	err := printTable(term.Out, []string{c.By, "calls", "successes", "rate", "true rate"}, rows)
	fmt.Fprintf(term.Out, "\n%s\n", printable(res.Summary))
	printSource(term, res)
	return err
}
