package records

import (
	"context"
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
	sql := "SELECT " + detail.selected() + " FROM callfold.calls WHERE " + strings.Join(append(w.conditions, "true"), " AND ") +
		" ORDER BY " + order + " LIMIT " + strconv.Itoa(limit)
	// Planned each time, since the best index depends on how large this tenant is and how common this number.
	rows, _ := s.pool.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, w.args...)...)
	return pgx.CollectRows(rows, func(r pgx.CollectableRow) (*row, error) { return scanRow(r) })
}

// A Position is a call's place in a listing.
type Position struct {
	StartedAt time.Time
	Key       call.Key
}

// List returns up to limit stored calls after a position, which may be nil, the latest started_at first.
func (s *Store) List(ctx context.Context, f *call.Filter, after *Position, detail Detail, limit int) ([]*call.Record, error) {
	w := filtered(f)
	if after != nil {
		w.and("started_at <= ? AND (started_at, call_id, tenant, attempt) < (?, ?, ?, ?)",
			after.StartedAt, after.StartedAt, after.Key.ID, after.Key.Tenant, int32(after.Key.Attempt))
	}
	rows, err := s.selectRows(ctx, detail, w, "started_at DESC, call_id DESC, tenant DESC, attempt DESC", limit)
	return recordsOf(rows), failure("listing calls", err)
}

func filtered(f *call.Filter) *where {
	w := new(where)
	if f.Tenant != "" {
		w.and("tenant = ? AND started_at > '-infinity'", f.Tenant) // the index by tenant serves only queries on started_at
	}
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
	if f.Since != nil {
		w.and("started_at >= ?", f.Since.AsTime())
	}
	if f.Until != nil {
		w.and("started_at < ?", f.Until.AsTime())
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
