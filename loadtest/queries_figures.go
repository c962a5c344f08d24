package loadtest

import (
	"fmt"
	"io"
)

// A QueryComparison is the result of a QueryTrial.
type QueryComparison struct {
	Test   string             `json:"test"`
	Calls  int                `json:"calls"`
	AtOnce int                `json:"at_once"`
	Cores  int                `json:"cores"`
	Runs   map[Path]*QueryRun `json:"runs"`
	// Questions are the dashboard's and Custom those of a custom metric, each asked alone.
	Questions    []QuestionTimes `json:"questions"`
	Custom       []QuestionTimes `json:"custom_metric"`
	WrongAnswers int             `json:"wrong_answers"`
	FirstFault   string          `json:"first_fault,omitzero"`
}

// A QueryRun is how one path answered the dashboard's questions, several at a time.
type QueryRun struct {
	P50MS            float64 `json:"p50_ms"`
	P95MS            float64 `json:"p95_ms"`
	WorstMS          float64 `json:"worst_ms"`
	Worst            string  `json:"worst"`
	QueriesPerSecond float64 `json:"queries_per_second"`
	// PeakMemoryBytes is the most that one query held in ClickHouse.
	PeakMemoryBytes int64 `json:"peak_memory_bytes"`
}

// QuestionTimes is what one question took of callfold and of the baseline.
type QuestionTimes struct {
	Name             string  `json:"name"`
	Source           string  `json:"source"`
	Rows             int     `json:"rows"`
	MS               float64 `json:"ms"`
	MemoryBytes      int64   `json:"memory_bytes"`
	FinalMS          float64 `json:"final_ms"`
	FinalMemoryBytes int64   `json:"final_memory_bytes"`
}

// Err returns an error if the paths disagreed, which voids the figures.
func (c *QueryComparison) Err() error {
	if c.WrongAnswers == 0 {
		return nil
	}
	return fmt.Errorf("callfold and final disagree on %d answers; for one, %s", c.WrongAnswers, c.FirstFault)
}

// Title says what was run.
func (c *QueryComparison) Title() string {
	return english.Sprintf("queries: %d calls over 30 days, %d of the dashboard's questions, %d at a time", c.Calls, len(c.Questions), c.AtOnce)
}

// A queryFigure is better when lower.
type queryFigure struct {
	name         string
	ours, theirs float64
}

func (c *QueryComparison) figures() []queryFigure {
	ours, theirs := c.Runs[Callfold], c.Runs[Final]
	return []queryFigure{
		{"p50, ms", ours.P50MS, theirs.P50MS},
		{"p95, ms", ours.P95MS, theirs.P95MS},
		{"worst, ms", ours.WorstMS, theirs.WorstMS},
		{"peak memory of a query, MB", float64(ours.PeakMemoryBytes) / 1e6, float64(theirs.PeakMemoryBytes) / 1e6},
	}
}

func tenths(value float64) string { return english.Sprintf("%.1f", value) }

// Table returns a column for each path and a row for each figure.
func (c *QueryComparison) Table() (header []string, rows [][]string) {
	figures := c.figures()
	for _, q := range c.Custom {
		figures = append(figures, queryFigure{q.Name + ", ms", q.MS, q.FinalMS})
	}
	for _, f := range figures {
		rows = append(rows, []string{f.name, tenths(f.ours), tenths(f.theirs), fmt.Sprintf("%.2fx", f.theirs/f.ours)})
	}
	return []string{"", string(Callfold), string(Final), "callfold's advantage"}, append(rows,
		[]string{"worst question", c.Runs[Callfold].Worst, c.Runs[Final].Worst},
		[]string{"answers that differ", english.Sprint(c.WrongAnswers)})
}

// WriteChart draws the dashboard's figures as an SVG of bars that start at zero.
func (c *QueryComparison) WriteChart(w io.Writer) error {
	drawing := newChart(c.Title())
	for _, f := range c.figures() {
		values := map[Path]float64{Callfold: f.ours, Final: f.theirs}
		drawing.add(f.name, lower, []Path{Callfold, Final}, func(path Path) float64 { return values[path] }, tenths)
	}
	return chartTemplate.Execute(w, drawing)
}
