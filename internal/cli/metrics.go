package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

type metricsCommand struct {
	Catalog metricsCatalogCommand `cmd:"" help:"List every metric, dimension and expression field."`
	List    metricsListCommand    `cmd:"" help:"List custom metrics."`
	Apply   metricsApplyCommand   `cmd:"" help:"Create or update the custom metrics of a YAML file."`
	Delete  metricsDeleteCommand  `cmd:"" help:"Delete a custom metric and its view."`
}

type metricsCatalogCommand struct{ metricsOutput }

func (c *metricsCatalogCommand) Run(ctx context.Context, term *Terminal) error {
	return showAnswer(ctx, term, &c.metricsOutput, pb.MetricsServiceClient.GetCatalog, &pb.GetCatalogRequest{Tenant: c.Tenant}, printCatalog)
}

func printCatalog(term *Terminal, res *pb.Catalog) error {
	var rows [][]string
	for _, m := range res.Metrics {
		rows = append(rows, []string{m.Name, m.Unit, m.Source.String(), m.Definition})
	}
	fields := func(title string, infos []*pb.FieldInfo) error {
		var rows [][]string
		for _, f := range infos {
			rows = append(rows, []string{f.Name, f.Type, f.Definition})
		}
		fmt.Fprintln(term.Out)
		return printTable(term.Out, []string{title, "type", "definition"}, rows)
	}
	return errors.Join(printTable(term.Out, []string{"metric", "unit", "source", "definition"}, rows),
		fields("dimension", res.Dimensions), fields("field in expressions", res.Fields))
}

type metricsListCommand struct{ metricsOutput }

func (c *metricsListCommand) Run(ctx context.Context, term *Terminal) error {
	return showAnswer(ctx, term, &c.metricsOutput, pb.MetricsServiceClient.ListMetrics, &pb.ListMetricsRequest{Tenant: c.Tenant}, printMetrics)
}

func printMetrics(term *Terminal, res *pb.ListMetricsResponse) error {
	var rows [][]string
	for _, m := range res.Metrics {
		runs := "on demand"
		if m.Materialize != nil {
			runs = "materialized"
		}
		rows = append(rows, []string{m.Name, showOwner(m.Tenant), m.Aggregate, m.Value, m.Where, runs})
	}
	return printTable(term.Out, []string{"name", "tenant", "aggregate", "value", "where", "runs"}, rows)
}

func showOwner(tenant string) string { return cmp.Or(tenant, "(all)") }

type metricsApplyCommand struct {
	metricsOutput
	File   string `arg:"" help:"A YAML file with a list under 'metrics', or - for standard input."`
	DryRun bool   `help:"Check the file and say what would change."`
}

func (c *metricsApplyCommand) Run(ctx context.Context, term *Terminal) error {
	in, err := term.open(c.File)
	if err != nil {
		return err
	}
	defer in.Close()
	specs, err := readMetrics(in, c.Tenant)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	return showAnswer(ctx, term, &c.metricsOutput, pb.MetricsServiceClient.ApplyMetrics, &pb.ApplyMetricsRequest{Metrics: specs, DryRun: c.DryRun}, c.print)
}

func (c *metricsApplyCommand) print(term *Terminal, res *pb.ApplyMetricsResponse) error {
	report := func(outcome string, names []string) {
		for _, name := range names {
			fmt.Fprintln(term.Out, outcome, name)
		}
	}
	report("created", res.Created)
	report("updated", res.Updated)
	report("unchanged", res.Unchanged)
	if c.DryRun {
		fmt.Fprintln(term.Err, "This was a dry run: nothing has changed.")
	}
	return nil
}

// maxMetricsFile is far above a thousand metrics.
const maxMetricsFile = 4 << 20

type (
	metricsFile struct{ Metrics []metricEntry }
	metricEntry struct {
		Name, Description, Aggregate string
		Where, Value                 yaml.Node
		Materialize                  *materializeEntry
	}
	materializeEntry struct {
		Every, Window string
		By            []string
	}
)

// readMetrics reads every document of a YAML file, and refuses keys that it does not know.
func readMetrics(in io.Reader, tenant string) (specs []*pb.Metric, err error) {
	limited := &io.LimitedReader{R: in, N: maxMetricsFile + 1}
	decoder := yaml.NewDecoder(limited)
	decoder.KnownFields(true)
	for {
		var file metricsFile
		err := decoder.Decode(&file)
		switch {
		case limited.N == 0:
			return nil, fmt.Errorf("it is larger than %d MiB", maxMetricsFile>>20)
		case errors.Is(err, io.EOF) && specs == nil:
			return nil, errors.New("it defines no metrics; list them under `metrics:`")
		case errors.Is(err, io.EOF):
			return specs, nil
		case err != nil:
			return nil, errors.New(strings.NewReplacer(
				"found character that cannot start any token", "YAML allows no tab in an indent, and no ` or @ at the start of a value",
				"mapping values are not allowed in this context", "YAML did not expect a colon here; check the indent and the plain space after each key, and put a value that holds a colon in single quotes",
				"type cli.metricsFile", "the file, which has a list under `metrics:`",
				"type cli.metricEntry", "a metric (name, description, aggregate, where, value, materialize)",
				"type cli.materializeEntry", "materialize (every, window, by)").Replace(err.Error()))
		}
		for _, m := range file.Metrics {
			for _, expr := range []yaml.Node{m.Where, m.Value} {
				// YAML reads `!answered` as a tag, which would quietly drop the condition.
				if expr.Style&yaml.TaggedStyle != 0 || expr.Kind&^yaml.ScalarNode != 0 {
					return nil, fmt.Errorf("line %d: YAML gives the first character of this expression a meaning; put the expression in single quotes", expr.Line)
				}
			}
			spec := &pb.Metric{Tenant: tenant, Name: m.Name, Description: m.Description, Aggregate: m.Aggregate, Where: m.Where.Value, Value: m.Value.Value}
			if v := m.Materialize; v != nil {
				spec.Materialize = &pb.Materialize{Every: v.Every, Window: v.Window, By: v.By}
			}
			specs = append(specs, spec)
		}
	}
}

type metricsDeleteCommand struct {
	remote
	Name string `arg:"" help:"The metric."`
}

func (c *metricsDeleteCommand) Run(ctx context.Context, term *Terminal) error {
	_, err := askMetrics(ctx, &c.remote, pb.MetricsServiceClient.DeleteMetric, &pb.DeleteMetricRequest{Tenant: c.Tenant, Name: c.Name})
	if err == nil {
		fmt.Fprintln(term.Out, "deleted", c.Name)
	}
	return err
}
