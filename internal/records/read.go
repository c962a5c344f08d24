package records

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var (
	getCalls = map[Detail]string{
		Whole: strings.ReplaceAll(statement("get_calls"), "{columns}", Whole.selected()),
		Brief: strings.ReplaceAll(statement("get_calls"), "{columns}", Brief.selected()),
	}
	lastAttempts = statement("last_attempts")
	openCalls    = statement("open_calls")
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

// An OpenCall is a stored call that has no outcome.
type OpenCall struct {
	Key     call.Key
	Phase   pb.Status
	heardAt time.Time
}

// OpenCalls returns up to limit of them after the one given, or from the start for the zero value.
// It reads plain columns only, so a damaged row does not hide the others.
func (s *Store) OpenCalls(ctx context.Context, after OpenCall, limit int) ([]OpenCall, error) {
	rows, _ := s.pool.Query(ctx, openCalls, after.heardAt, after.Key.ID, after.Key.Tenant, int32(after.Key.Attempt), limit)
	open, err := pgx.CollectRows(rows, func(r pgx.CollectableRow) (c OpenCall, err error) {
		var status string
		err = r.Scan(&c.Key.Tenant, &c.Key.ID, &c.Key.Attempt, &status, &c.heardAt)
		c.Phase = pb.Status(pb.Status_value[status])
		return c, err
	})
	return open, failure("listing open calls", err)
}
