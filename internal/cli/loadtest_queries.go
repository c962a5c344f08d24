package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/callfold/callfold/loadtest"
)

type loadtestQueries struct {
	Calls  int    `default:"10000000" help:"How many calls to spread over 30 days."`
	Rounds int    `default:"3" help:"How often to time each question."`
	Dir    string `placeholder:"DIR" help:"Keep the calls here, and use them again next time (default: a temporary folder)."`
	JSON   bool   `name:"json" help:"Print JSON, with each question's times."`
	Chart  string `placeholder:"FILE" help:"Where to draw the SVG chart (default: loadtest-queries.svg, or nowhere with --json)."`
}

func (c *loadtestQueries) Run(ctx context.Context, term *Terminal) (err error) {
	stages := &stageBars{out: term.Err}
	trial := loadtest.QueryTrial{Calls: c.Calls, Rounds: c.Rounds, Dir: c.Dir, Progress: func(stage string) { stages.show(stage, 0, 0) }}
	if c.Dir == "" {
		if trial.Dir, err = os.MkdirTemp("", "callfold-loadtest-"); err != nil {
			return err
		}
		defer os.RemoveAll(trial.Dir)
	}
	result, err := trial.Run(ctx)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if c.JSON {
		err = json.NewEncoder(term.Out).Encode(result)
	} else {
		fmt.Fprintf(term.Out, "\n%s\n\n", result.Title())
		header, rows := result.Table()
		err = printTable(term.Out, header, rows)
	}
	if err = cmp.Or(err, result.Err()); err != nil || c.JSON && c.Chart == "" {
		return err
	}
	var svg bytes.Buffer
	file := cmp.Or(c.Chart, "loadtest-queries.svg")
	if err = result.WriteChart(&svg); err == nil {
		err = os.WriteFile(file, svg.Bytes(), 0o644)
	}
	if err == nil {
		fmt.Fprintf(term.Err, "\nThe chart is in %s\n", file)
	}
	return err
}
