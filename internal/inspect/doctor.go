// Package inspect looks at stores and changes nothing in them: the doctor finds what could lose data or
// run out of room, and the estimate measures what a user's own call table sends to change data capture.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/callfold/callfold/internal/problem"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/mviews"
	"github.com/callfold/callfold/statecache"
)

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Problem Severity = "problem" // something is broken, or data is at risk now
	Warning Severity = "warning" // it can become a problem, or could not be checked
	Note    Severity = "note"    // harmless today
)

// A Finding is one thing that the doctor would change.
type Finding struct {
	Severity Severity `json:"severity"`
	// Check names the kind of finding, and Subject the node, slot, table, view or user that it is about.
	Check   string `json:"check"`
	Subject string `json:"subject,omitempty"`
	Found   string `json:"found"`
	// Advice says what to do, and Fix what to run for it, if anything can be.
	Advice string   `json:"advice"`
	Fix    []string `json:"fix,omitempty"`
}

// A Report is the findings on one store, the gravest first.
type Report struct {
	Store    string    `json:"store"`
	Version  string    `json:"version,omitempty"`
	Findings []Finding `json:"findings"`
}

// A Doctor checks the stores that it is given. Any may be nil.
type Doctor struct {
	Redis       *statecache.Cache
	RedisPrefix string
	Durability  statecache.Durability
	// Source is the user's own database, if it is not callfold's.
	Postgres, Source *records.Store
	ClickHouse       *mviews.Store
	// SlotBytes is how much WAL a replication slot may keep.
	SlotBytes int64
}

// storeTime keeps a store that does not answer from holding up the others' reports.
const storeTime = time.Minute

// Examine returns a report on each store. One that is out of reach is a finding like any other.
func (d *Doctor) Examine(ctx context.Context) (reports []*Report) {
	ctx, cancel := context.WithTimeout(ctx, storeTime)
	defer cancel()
	var exams sync.WaitGroup
	defer exams.Wait()
	for _, store := range []struct {
		name, variable string
		given          bool
		examine        func(context.Context, *Report) error
	}{
		{"Redis", "CALLFOLD_REDIS_URL", d.Redis != nil, d.examineRedis},
		{"PostgreSQL", "CALLFOLD_POSTGRES_URL", d.Postgres != nil, d.examinePostgres},
		{"Your PostgreSQL", "CALLFOLD_SOURCE_URL", d.Source != nil, d.examineSource},
		{"ClickHouse", "CALLFOLD_CLICKHOUSE_URL", d.ClickHouse != nil, d.examineClickHouse},
	} {
		if !store.given {
			continue
		}
		r := &Report{Store: store.name}
		reports = append(reports, r)
		exams.Go(func() {
			if err := store.examine(ctx, r); err != nil {
				if p, ok := errors.AsType[*problem.Error](err); ok && p.Cause != nil {
					err = p.Cause
				}
				r.add(Problem, "connection", "", "The checks could not be finished: "+err.Error(),
					"See that it is running, and that "+store.variable+" has the right address, user, password and database.")
			}
			rank := func(f Finding) int { return slices.Index([]Severity{Problem, Warning, Note}, f.Severity) }
			slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(rank(a), rank(b)) })
		})
	}
	return reports
}

func (r *Report) add(severity Severity, check, subject, found, advice string, fix ...string) {
	r.Findings = append(r.Findings, Finding{severity, check, subject, found, advice, fix})
}
