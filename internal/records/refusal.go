package records

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
)

// errSkipped keeps a write that PostgreSQL dropped in silence from passing for a stored call.
var errSkipped = errors.New("a trigger or policy on callfold.calls skipped the row")

func damaged(key call.Key, cause error) error {
	return &problem.Error{
		Kind: problem.Conflict, Message: fmt.Sprintf("the row of call %q cannot be read", key.ID), Cause: damage{cause},
	}
}

type damage struct{ error }

// Classes of SQLSTATE.
var (
	// passingClasses say nothing of the rows: connection, read-only, login, rollback, resources, locks, shutdown, system.
	passingClasses = []string{"08", "25", "28", "3D", "40", "53", "55", "57", "58"}
	// schemaClasses are about a statement, unless a user's function raised them: features, schema, names and privileges.
	schemaClasses = []string{"0A", "26", "3F", "42"}
)

// ErrRefused marks a Write that failed because of some of its calls, so that the others may succeed
// without them: a damaged row, or a user's own constraint or trigger.
var ErrRefused = errors.New("PostgreSQL cannot store the call")

func blamesRows(err error) bool {
	if _, ok := errors.AsType[damage](err); ok || errors.Is(err, errSkipped) {
		return true
	}
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || len(refusal.Code) < 2 || slices.Contains(passingClasses, refusal.Code[:2]) {
		return false
	}
	return refusal.Where != "" || !slices.Contains(schemaClasses, refusal.Code[:2])
}

var endStalled = statement("end_stalled")

// EndStalled ends the sessions that hold a shard or shipping lock and have waited on their client in one
// statement for too long, as those of a frozen process do. Their transactions roll back. It returns how many.
func (s *Store) EndStalled(ctx context.Context, tooLong time.Duration) (int, error) {
	tag, err := s.pool.Exec(ctx, endStalled, classShard, classJob, int32(LockShip), tooLong.Seconds())
	return int(tag.RowsAffected()), failure("ending stalled sessions", err)
}
