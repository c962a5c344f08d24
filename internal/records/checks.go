package records

import (
	"context"
	"encoding/json"
	"time"
)

// A Part is the part of ClickHouse in which a Difference lies.
type Part string

// The parts.
const (
	// PartFacts: the facts are not those of the rows.
	PartFacts Part = "facts"
	// PartCounters: the counters are not the sum of the facts.
	PartCounters Part = "counters"
	// PartRetired: there are too many or too few facts of calls whose rows retention has dropped.
	PartRetired Part = "retired facts"
)

// A Difference is one tenant's UTC day on which ClickHouse was wrong.
type Difference struct {
	Tenant string `json:"tenant"`
	Day    string `json:"day"`
	Part   Part   `json:"part"`
	// Surplus is how many more calls the facts held than they should. It is 0 where only values differed, and for counters.
	Surplus int64 `json:"surplus"`
	Mended  bool  `json:"mended"`
}

// A Check is the result of comparing ClickHouse with PostgreSQL.
type Check struct {
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at"`
	// Since is the earliest start of a call that was looked at. It is zero for all history.
	Since time.Time `json:"since,omitzero"`
	// Calls were compared field by field. Retired ones, which only ClickHouse holds, were counted.
	Calls   int64 `json:"calls"`
	Retired int64 `json:"retired"`
	// Found counts the differences, and Mended those that are gone. Differences lists the first of them.
	Found       int          `json:"found"`
	Mended      int          `json:"mended"`
	Differences []Difference `json:"differences"`
	// Faults names missing or changed tables and columns. They were put back if Restored is set.
	Faults   []string `json:"faults,omitempty"`
	Restored bool     `json:"restored,omitempty"`
	// LongestPauseMs is the longest time for which the check held up shipping.
	LongestPauseMs int64 `json:"longest_pause_ms"`
	// Error says why the check did not finish. It may name hosts, so it is for operators.
	Error string `json:"error,omitempty"`
}

// Agrees reports whether the check finished and left no difference.
func (c *Check) Agrees() bool {
	return c.Error == "" && c.Found == c.Mended && (len(c.Faults) == 0 || c.Restored)
}

// SaveCheck replaces the last result.
func (s *Store) SaveCheck(ctx context.Context, c *Check) error {
	body, err := json.Marshal(c)
	if err == nil {
		_, err = s.pool.Exec(ctx, "UPDATE callfold.upkeep SET last_check = $1::text::jsonb", string(body))
	}
	return failure("saving the result of reconciling", err)
}

// LastCheck returns the last result of reconciling, by any process, or nil if there is none.
func (s *Store) LastCheck(ctx context.Context) (c *Check, err error) {
	err = s.pool.QueryRow(ctx, "SELECT last_check FROM callfold.upkeep").Scan(&c)
	return c, failure("reading the last result of reconciling", err)
}

// CheckDue reports whether the time set by PutOffCheck has passed.
func (s *Store) CheckDue(ctx context.Context) (due bool, err error) {
	err = s.pool.QueryRow(ctx, "SELECT coalesce(next_check_at <= now(), true) FROM callfold.upkeep").Scan(&due)
	return due, failure("reading when to reconcile", err)
}

// PutOffCheck tells all servers how long to wait before one of them reconciles again.
func (s *Store) PutOffCheck(ctx context.Context, wait time.Duration) error {
	_, err := s.pool.Exec(ctx, "UPDATE callfold.upkeep SET next_check_at = now() + make_interval(secs => $1)", wait.Seconds())
	return failure("saving when to reconcile", err)
}
