package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/internal/spreadsheet"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type queryCommand struct {
	remote
	Metrics []string `arg:"" name:"metric" help:"Metrics by name; 'callfold metrics catalog' lists them."`
	By      []string `placeholder:"DIM" help:"Dimensions to group by, such as region or labels.plan."`
	selection
	Grain   string   `placeholder:"PERIOD" help:"Group by hour, day, week or month."`
	OrderBy []string `placeholder:"NAME" help:"Sort by metrics, dimensions or time; --order-by=-calls descends."`
	Limit   uint32   `placeholder:"N" help:"Print only the first rows."`
	Source  string   `enum:"cheapest,counters,view,facts" default:"cheapest" help:"Insist on counters, view or facts."`
	JSON    bool     `xor:"format" help:"Print JSON."`
	CSV     bool     `xor:"format" help:"Print CSV."`
}

func (c *queryCommand) Run(ctx context.Context, term *Terminal) error {
	zone, err := metrics.Zone(c.TZ)
	if err != nil {
		return err
	}
	c.Metrics = strings.Split(strings.Join(c.Metrics, ","), ",")
	res, err := askMetrics(ctx, &c.remote, pb.MetricsServiceClient.Query, &pb.QueryRequest{
		Tenant: c.Tenant, Metrics: c.Metrics, By: c.By, Where: c.Where, Since: c.Since, Until: c.Until, Grain: c.Grain,
		TimeZone: c.TZ, OrderBy: c.OrderBy, Limit: c.Limit, Source: pb.Source(pb.Source_value[strings.ToUpper(c.Source)]),
	})
	if err != nil {
		return err
	}
	switch {
	case c.JSON && len(res.Rows) == 0:
		// protojson leaves out an empty list, and scripts loop over this one.
		var rest strings.Builder
		if err = printJSON(&rest, res); err == nil {
			_, err = fmt.Fprint(term.Out, `{"rows":[],`, rest.String()[1:])
		}
		return err
	case c.JSON:
		return printJSON(term.Out, res)
	case c.CSV:
		err = csv.NewWriter(term.Out).WriteAll(c.cells(res, zone, spreadsheet.Guard, exactValue))
	default:
		cells := c.cells(res, zone, func(s string) string { return cmp.Or(s, noValue) }, roundedValue)
		err = printTable(term.Out, cells[0], cells[1:])
	}
	if res.More {
		fmt.Fprintf(term.Err, "There are more rows than the limit of %d.\n", c.Limit)
	}
	printSource(term, res)
	return err
}

// cells returns a header and the rows.
func (c *queryCommand) cells(res *pb.QueryResponse, zone *time.Location, text func(string) string, value func(*structpb.Value) string) [][]string {
	header := slices.Concat(c.By, c.Metrics)
	if c.Grain != "" {
		header = slices.Insert(header, 0, "time")
	}
	cells := [][]string{header}
	for _, row := range res.Rows {
		var line []string
		if c.Grain != "" {
			line = append(line, row.Time.AsTime().In(zone).Format(time.RFC3339))
		}
		for _, name := range c.By {
			line = append(line, text(row.By[name]))
		}
		for _, name := range c.Metrics {
			line = append(line, value(row.Values[name]))
		}
		cells = append(cells, line)
	}
	return cells
}

func exactValue(v *structpb.Value) string {
	if n, ok := v.GetKind().(*structpb.Value_NumberValue); ok {
		return strconv.FormatFloat(n.NumberValue, 'f', -1, 64)
	}
	return v.GetStringValue()
}

// roundedValue keeps four significant digits of a fraction, and all of a whole part.
func roundedValue(v *structpb.Value) string {
	if n := v.GetNumberValue(); n != math.Trunc(n) {
		return strconv.FormatFloat(n, 'f', max(1, 3-int(math.Floor(math.Log10(math.Abs(n))))), 64)
	}
	return cmp.Or(exactValue(v), noValue)
}
