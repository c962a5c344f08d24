package mviews

import "time"

// readerConns bounds the queries that one process runs at once.
const readerConns = 16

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
