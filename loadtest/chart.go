package loadtest

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The chart's layout, in pixels.
const (
	chartTop, panelHead, panelGap = 52, 26, 14
	barStep, longestBar           = 26, 400
)

type chart struct {
	Title  string
	Height int
	Panels []chartPanel
}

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

func newChart(title string) *chart { return &chart{Title: title, Height: chartTop} }

// add draws a panel with a bar for each path, and sets each baseline against callfold.
func (c *chart) add(name string, better direction, paths []Path, of func(Path) float64, format func(float64) string) {
	panel, largest := chartPanel{Y: c.Height, Name: name, Better: better}, 0.0
	for _, path := range paths {
		largest = max(largest, of(path))
	}
	for i, path := range paths {
		bar := chartBar{Y: panelHead + i*barStep, Width: max(1, int(of(path)/largest*longestBar)), Path: path, Value: format(of(path))}
		if path != Callfold && slices.Contains(paths, Callfold) {
			times := better.advantage(of(Callfold), of(path))
			if bar.Note = fmt.Sprintf("callfold is %.1fx better", times); times < 1 {
				bar.Note = fmt.Sprintf("callfold is %.1fx worse", 1/times)
			}
		}
		panel.Bars = append(panel.Bars, bar)
	}
	c.Panels, c.Height = append(c.Panels, panel), c.Height+panelHead+len(paths)*barStep+panelGap
}

// advantage returns how many times better our figure is than theirs.
func (d direction) advantage(ours, theirs float64) float64 {
	if d == higher {
		return ours / theirs
	}
	return theirs / ours
}

// WriteChart draws the headline figures as an SVG of bars that start at zero.
func (c *Comparison) WriteChart(w io.Writer) error {
	drawing := newChart(c.Title())
	for _, f := range c.figures() {
		if f.better != "" {
			drawing.add(f.name, f.better, c.Paths(), func(path Path) float64 { return f.of(c.Runs[path]) }, f.format)
		}
	}
	return chartTemplate.Execute(w, drawing)
}
