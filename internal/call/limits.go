package call

import (
	"time"

	"github.com/callfold/callfold/internal/problem"
)

// Limits on a request and on one report. Past one, the request or the report is refused.
const (
	MaxBatchReports = 10_000
	MaxBatchBytes   = 16 << 20
	// MaxBatchItems bounds the list entries and nested messages of one request: two bytes sent can take a hundred decoded.
	MaxBatchItems  = 1_000_000
	MaxReportBytes = 1 << 20
	MaxIDBytes     = 256 // an id, a dimension, a role, or the name of a label, number or cost part
	MaxLabelBytes  = 4 << 10
	MaxURLBytes    = 8 << 10
	MaxTurns       = 10_000 // turn indexes are below it
	MaxAttempt     = 1_000_000
	MaxJSONDepth   = 64
	MaxDuration    = 30 * 24 * time.Hour
	// MaxAhead allows for a sender's wrong clock or zone.
	MaxAhead = 24 * time.Hour
	// CostPlaces is how many decimal places a cost keeps.
	CostPlaces = 9
)

// Limits on a whole call. Past one, the fold keeps the smallest keys and marks the call truncated.
const (
	MaxEntries    = 1_000 // labels, numbers, cost parts or events
	MaxTurnBytes  = 16 << 20
	MaxEventBytes = 4 << 20
)

// Earliest is the earliest time a report may carry. Anything before is a zero value or a wrong unit.
var Earliest = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// ErrBatchTooLong refuses a request with more than MaxBatchReports.
var ErrBatchTooLong = problem.New(problem.Invalid, "a request holds at most %d reports; send several", MaxBatchReports)
