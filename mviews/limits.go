package mviews

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/callfold/callfold/internal/problem"
)

const (
	// readerConns bounds the queries that one process runs at once, and tenantSlots one tenant's share of them.
	readerConns = 24
	tenantSlots = 8
	// spillShare is the part of its memory past which a query spills to disk. ClickHouse needs half or less.
	spillShare = 4
)

// ClickHouse's error codes.
const (
	unknownTable   = 60
	timedOut       = 159
	astTooDeep     = 167
	astTooBig      = 168
	tooManyQueries = 202
	outOfMemory    = 241
	thrown         = 395
)

// Limits keep one query or refresh from hurting the others, or ingestion.
type Limits struct {
	// QueryMemory and QueryTime cap each query. Sorts and groupings spill to disk well before the cap.
	QueryMemory int64
	QueryTime   time.Duration
	// RefreshMemory and RefreshTime do the same for each refresh of a view.
	RefreshMemory int64
	RefreshTime   time.Duration
}

// DefaultLimits suit a ClickHouse with 8 GiB or more.
func DefaultLimits() Limits {
	return Limits{QueryMemory: 1 << 30, QueryTime: 30 * time.Second, RefreshMemory: 2 << 30, RefreshTime: 10 * time.Minute}
}

// limited runs a tenant's query in one of its slots and under the limits, and words a limit that it hits.
func (s *Store) limited(caller context.Context, tenant string, query func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(caller, s.Limits.QueryTime)
	defer cancel()
	deadline, _ := ctx.Deadline()
	stored, _ := s.slots.LoadOrStore(tenant, make(chan struct{}, tenantSlots))
	slots := stored.(chan struct{})
	err := clickhouse.ErrAcquireConnTimeout
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
		err = query(clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{
			"max_memory_usage":                   s.Limits.QueryMemory,
			"max_execution_time":                 int(math.Ceil(s.Limits.QueryTime.Seconds())),
			"max_bytes_before_external_group_by": s.Limits.QueryMemory / spillShare,
			"max_bytes_before_external_sort":     s.Limits.QueryMemory / spillShare,
			"max_query_size":                     16 << 20,
			// Compiling to machine code would stall the few milliseconds of a query on counters.
			"compile_expressions":           0,
			"compile_aggregate_expressions": 0,
			"compile_sort_description":      0,
			// A call's revisions and their retractions are exact copies, so they share a partition and pass the same filters.
			"do_not_merge_across_partitions_select_final": 1,
			"optimize_move_to_prewhere_if_final":          1,
		})))
	case <-ctx.Done():
	}
	const cure = "; ask for a shorter time, fewer dimensions, or a materialized metric"
	switch c := code(err); {
	case err == nil:
		return nil
	case caller.Err() != nil:
		return caller.Err()
	case errors.Is(err, clickhouse.ErrAcquireConnTimeout) || c == tooManyQueries:
		return &problem.Error{Kind: problem.Exhausted, Message: "too many queries are running; try again", RetryAfter: time.Second}
	case c == timedOut || !time.Now().Before(deadline):
		return problem.New(problem.Exhausted, "the query needs more than its %s"+cure, s.Limits.QueryTime)
	case c == outOfMemory:
		return problem.New(problem.Exhausted, "the query needs more memory than it may have (%d MiB)"+cure, s.Limits.QueryMemory>>20)
	case c == astTooDeep || c == astTooBig:
		return problem.New(problem.Invalid, "the query's expressions are too large; ask for fewer metrics or shorten the filter")
	case c == thrown:
		return problem.New(problem.Invalid, "these calls have costs in more than one currency, which cannot be added; group or filter by currency")
	case c == unknownTable || c == unknownDatabase:
		return problem.Down("ClickHouse", err) // it has not been migrated yet
	}
	return failure("run a query", err)
}
