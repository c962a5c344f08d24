package loadtest

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/callfold/callfold/internal/metrics"
)

const (
	historyLength  = 30 * metrics.Day
	historyTenants = 200
	// chunkCalls bounds the memory of one insert.
	chunkCalls = 250_000
	// versionRounds is the number of inserts over which the newest calls' row versions arrive.
	versionRounds = 4
	// calmFor is how long ClickHouse must have started no merge before it counts as settled.
	calmFor = time.Second
)

//go:embed queries.sql
var querySource string

var querySQL = template.Must(template.New("").Funcs(template.FuncMap{
	"random": func(n int) string { return fmt.Sprintf("intHash64(number * 32 + %d)", n) },
	"uniform": func(n int) string {
		return fmt.Sprintf("(bitShiftRight(intHash64(number * 32 + %d), 11) / 0x20000000000000)", n)
	},
}).Parse(querySource))

func renderQuery[T any](name string, data T) string {
	var b strings.Builder
	if err := querySQL.ExecuteTemplate(&b, name, data); err != nil {
		panic(err) // the templates and their data are ours
	}
	return b.String()
}

// A history says which calls a folder holds. It is written once they are all there.
type history struct {
	Calls int       `json:"calls"`
	End   time.Time `json:"end"`
}

type fillChunk struct {
	Shares                      string
	StartMicros, GapMicros      int64
	First, Count, Round, Rounds int
}

// tenantShares returns, as an SQL array, the share of calls that belongs to the tenants before each.
func tenantShares() string {
	sums := make([]float64, historyTenants+1)
	for rank := range historyTenants {
		sums[rank+1] = sums[rank] + math.Pow(float64(rank+1), -1.5)
	}
	shares := make([]string, historyTenants)
	for rank := range shares {
		shares[rank] = strconv.FormatFloat(sums[rank]/sums[historyTenants], 'f', 9, 64)
	}
	return "[" + strings.Join(shares, ", ") + "]"
}

func (t *QueryTrial) historyFile() string { return filepath.Join(t.Dir, "history.json") }

// savedHistory returns no calls for a folder that is yet to be filled. It refuses one that holds anything else.
func (t *QueryTrial) savedHistory() (h history, err error) {
	text, err := os.ReadFile(t.historyFile())
	if errors.Is(err, fs.ErrNotExist) {
		if entries, _ := os.ReadDir(t.Dir); len(entries) > 0 {
			return h, fmt.Errorf("%s is not empty and holds no finished load test; empty it, or choose another --dir", t.Dir)
		}
		return h, nil
	} else if err != nil {
		return h, err
	}
	switch err := json.Unmarshal(text, &h); {
	case err != nil:
		return h, fmt.Errorf("read %s: %w", t.historyFile(), err)
	case h.Calls != t.Calls:
		return h, fmt.Errorf("%s holds %d calls; give --calls %[2]d, or choose another --dir", t.Dir, h.Calls)
	case time.Since(h.End) > historyLength:
		return h, fmt.Errorf("the calls in %s are too old for a view's window; choose another --dir", t.Dir)
	}
	return h, nil
}

// fill stores the same calls as facts, which the real view counts, and as row versions.
func (t *QueryTrial) fill(ctx context.Context, conn clickhouse.Conn) (history, error) {
	h := history{Calls: t.Calls, End: time.Now().UTC().Truncate(metrics.Bucket)}
	c := fillChunk{Shares: tenantShares(), StartMicros: h.End.Add(-historyLength).UnixMicro(), GapMicros: (historyLength - time.Minute).Microseconds() / int64(t.Calls)}
	if err := conn.Exec(ctx, renderQuery("create final", c)); err != nil {
		return h, fmt.Errorf("create the baseline's table: %w", err)
	}
	// Merges have long since dropped the replaced versions of all but the last day's calls.
	lastDay := t.Calls - t.Calls/int(historyLength/metrics.Day)
	for ; c.First < t.Calls; c.First += c.Count {
		t.Progress(fmt.Sprintf("filling ClickHouse, %d%%", c.First*10/t.Calls*10))
		if c.Count, c.Rounds = min(chunkCalls, lastDay-c.First), 1; c.First >= lastDay {
			c.Count, c.Rounds = min(chunkCalls, t.Calls-c.First), versionRounds
		}
		statements := []string{renderQuery("fill callfold", c)}
		for c.Round = range c.Rounds {
			statements = append(statements, renderQuery("fill final", c))
		}
		for _, sql := range statements {
			if err := conn.Exec(ctx, sql); err != nil {
				return h, fmt.Errorf("fill ClickHouse: %w", err)
			}
		}
	}
	text, err := json.Marshal(h)
	return h, errors.Join(err, os.WriteFile(t.historyFile(), text, 0o644))
}

// awaitCalm waits until ClickHouse has done the merges that it wants to. None is forced, on either side.
func awaitCalm(ctx context.Context, conn clickhouse.Conn) error {
	for since := time.Now(); time.Since(since) < calmFor; time.Sleep(calmFor / 5) {
		var busy *uint64
		if err := conn.QueryRow(ctx, renderQuery("busy", 0)).Scan(&busy); err != nil {
			return fmt.Errorf("wait for merges: %w", err)
		} else if *busy > 0 {
			since = time.Now()
		}
	}
	return nil
}
