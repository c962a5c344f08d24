package loadtest

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The chart's layout, in pixels.
const (
	chartTop, panelHead, panelGap = 52, 26, 14
	barStep, longestBar           = 26, 400
)

type chartPanel struct {
	Y      int
	Name   string
	Better direction
	Bars   []chartBar
}

type chartBar struct {
	Y, Width    int
	Path        Path
	Value, Note string
}

// WriteChart draws the headline figures as an SVG of bars that start at zero.
func (c *Comparison) WriteChart(w io.Writer) error {
	var panels []chartPanel
	y := chartTop
	for _, f := range c.figures() {
		if f.better == "" {
			continue
		}
		panel, largest := chartPanel{Y: y, Name: f.name, Better: f.better}, 0.0
		for _, run := range c.Runs {
			largest = max(largest, f.of(run))
		}
		for i, path := range c.Paths() {
			value := f.of(c.Runs[path])
			bar := chartBar{Y: panelHead + i*barStep, Width: max(1, int(value/largest*longestBar)), Path: path, Value: f.format(value)}
			if times, ok := c.advantage(&f, path); ok && times >= 1 {
				bar.Note = fmt.Sprintf("callfold is %.1fx better", times)
			} else if ok {
				bar.Note = fmt.Sprintf("callfold is %.1fx worse", 1/times)
			}
			panel.Bars = append(panel.Bars, bar)
		}
		panels, y = append(panels, panel), y+panelHead+len(panel.Bars)*barStep+panelGap
	}
	return chartTemplate.Execute(w, struct {
		Title  string
		Height int
		Panels []chartPanel
	}{c.Title(), y, panels})
}
