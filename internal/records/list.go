package records

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/call"
)

// A where gathers conditions, in which each ? stands for the next value.
type where struct {
	conditions []string
	args       []any
}

func (w *where) and(condition string, values ...any) {
	for _, v := range values {
		w.args = append(w.args, v)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(w.args)), 1)
	}
	w.conditions = append(w.conditions, condition)
}

func (s *Store) selectRows(ctx context.Context, detail Detail, w *where, order string, limit int) ([]*row, error) {
	rows := s.selectWhere(ctx, detail.selected(), w, order+" LIMIT "+strconv.Itoa(limit))
	return pgx.CollectRows(rows, func(r pgx.CollectableRow) (*row, error) { return scanRow(r) })
}

// selectWhere is planned each time, since the best index depends on how large this tenant is and how common this number.
func (s *Store) selectWhere(ctx context.Context, columns string, w *where, order string) pgx.Rows {
	sql := "SELECT " + columns + " FROM callfold.calls WHERE " + strings.Join(append(w.conditions, "true"), " AND ") + " ORDER BY " + order
	rows, _ := s.pool.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, w.args...)...)
	return rows
}

// A Position is a call's place in a listing.
type Position struct {
	StartedAt time.Time
	Key       call.Key
}

const latestFirst = "started_at DESC, call_id DESC, tenant DESC, attempt DESC"

// List returns up to limit stored calls after a position, which may be nil, the latest started_at first.
func (s *Store) List(ctx context.Context, f *call.Filter, after *Position, detail Detail, limit int) ([]*call.Record, error) {
	rows, err := s.selectRows(ctx, detail, spanned(f, after).matching(f), latestFirst, limit)
	return recordsOf(rows), failure("listing calls", err)
}

// scanSteps is how many calls one Scan looks at, step by step. Most filters fill a page in the first.
var scanSteps = [...]int{2_000, 18_000, 80_000}

// Scan is List with a bound on its work, for filters that no index serves. If it stops with fewer than limit
// calls while there are more to look at, it says where to go on from.
func (s *Store) Scan(ctx context.Context, f *call.Filter, after *Position, detail Detail, limit int) (found []*call.Record, stopped *Position, err error) {
	if indexed(f) {
		found, err = s.List(ctx, f, after, detail, limit)
		return found, nil, err
	}
	if err := s.scans.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer s.scans.Release(1)
	for _, step := range scanSteps {
		floor, err := pgx.CollectRows(s.selectWhere(ctx, "started_at", spanned(f, after), "started_at DESC LIMIT 1 OFFSET "+strconv.Itoa(step)), pgx.RowTo[time.Time])
		if err != nil {
			return nil, nil, failure("listing calls", err)
		}
		w := spanned(f, after).matching(f)
		if after = nil; len(floor) > 0 {
			// With no key, the position comes after every call of that instant.
			after = &Position{StartedAt: floor[0]}
			w.and("started_at >= ?", floor[0])
		}
		rows, err := s.selectRows(ctx, detail, w, latestFirst, limit-len(found))
		if found = append(found, recordsOf(rows)...); err != nil || after == nil || len(found) == limit {
			return found, nil, failure("listing calls", err)
		}
	}
	return found, after, nil
}

// indexed reports whether an index leads straight to the calls that the filter picks.
func indexed(f *call.Filter) bool {
	return f.CallId != "" || f.Phone != "" || len(f.Status)+len(f.Conditions) == 0 || slices.ContainsFunc(f.Conditions, func(c call.Condition) bool {
		return c.Value != "" && (c.Column == "provider_call_id" || c.Column == "parent_call_id")
	})
}

// spanned picks the filter's tenant and times, after a position.
func spanned(f *call.Filter, after *Position) *where {
	w := new(where)
	if f.Tenant != "" {
		w.and("tenant = ? AND started_at > '-infinity'", f.Tenant) // the index by tenant serves only queries on started_at
	}
	if f.Since != nil {
		w.and("started_at >= ?", f.Since.AsTime())
	}
	if f.Until != nil {
		w.and("started_at < ?", f.Until.AsTime())
	}
	switch {
	case after == nil:
	case after.Key.ID == "":
		w.and("started_at < ?", after.StartedAt)
	default:
		w.and("started_at <= ? AND (started_at, call_id, tenant, attempt) < (?, ?, ?, ?)",
			after.StartedAt, after.StartedAt, after.Key.ID, after.Key.Tenant, int32(after.Key.Attempt))
	}
	return w
}

// matching adds the rest of the filter.
func (w *where) matching(f *call.Filter) *where {
	if f.CallId != "" {
		w.and("call_id = ?", f.CallId)
	}
	if f.Phone != "" {
		w.and("(translate(from_number, '+-(). ', '') = ? OR translate(to_number, '+-(). ', '') = ?)", f.Phone, f.Phone)
	}
	if len(f.Status) > 0 {
		var names []string
		for _, status := range f.Status {
			names = append(names, status.String())
		}
		w.and("status = ANY (?::text[])", names)
	}
	for _, c := range f.Conditions {
		switch {
		case c.Column == "":
			w.and("coalesce(labels ->> ?::text, '') = ?", c.Label, c.Value)
		case c.Value == "":
			w.and(c.Column + " IS NULL")
		default:
			w.and(c.Column+" = ?", c.Value)
		}
	}
	return w
}
