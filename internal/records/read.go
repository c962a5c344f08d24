package records

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
)

var (
	getCalls = map[Detail]string{
		Whole: strings.ReplaceAll(statement("get_calls"), "{columns}", Whole.selected()),
		Brief: strings.ReplaceAll(statement("get_calls"), "{columns}", Brief.selected()),
	}
	lastAttempts = statement("last_attempts")
)

// querier is a pool or a transaction.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func splitKeys(keys []call.Key) (tenants, ids []string, attempts []int32) {
	tenants, ids, attempts = make([]string, len(keys)), make([]string, len(keys)), make([]int32, len(keys))
	for i, k := range keys {
		tenants[i], ids[i], attempts[i] = k.Tenant, k.ID, int32(k.Attempt)
	}
	return tenants, ids, attempts
}

// getRows returns a row for each key, nil where there is none.
func getRows(ctx context.Context, q querier, keys []call.Key, detail Detail) ([]*row, error) {
	tenants, ids, attempts := splitKeys(keys)
	rows, err := q.Query(ctx, getCalls[detail], tenants, ids, attempts)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	found := make([]*row, len(keys))
	for rows.Next() {
		var n int
		r, err := scanRow(rows, &n)
		if err != nil {
			return nil, err
		}
		found[n-1] = r
	}
	return found, rows.Err()
}

// Get returns the stored call for each key, nil where there is none.
func (s *Store) Get(ctx context.Context, keys []call.Key, detail Detail) ([]*call.Record, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	rows, err := getRows(ctx, s.pool, keys, detail)
	return recordsOf(rows), failure("reading calls", err)
}

func recordsOf(rows []*row) []*call.Record {
	records := make([]*call.Record, len(rows))
	for i, r := range rows {
		if r != nil {
			records[i] = r.record
		}
	}
	return records
}

// LastAttempts returns the highest stored attempt under each key's tenant and id, or 0.
func (s *Store) LastAttempts(ctx context.Context, keys []call.Key) ([]uint32, error) {
	tenants, ids, _ := splitKeys(keys)
	rows, _ := s.pool.Query(ctx, lastAttempts, tenants, ids)
	attempts, err := pgx.CollectRows(rows, pgx.RowTo[uint32])
	return attempts, failure("reading attempts", err)
}
