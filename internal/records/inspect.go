package records

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// These read only the catalogue, so they work before any migration and on a database that is not callfold's.
var (
	inspectServer    = statement("inspect_server")
	inspectSlots     = statement("inspect_slots")
	inspectPublished = statement("inspect_published")
)

// Server is what PostgreSQL says of itself and of the user. Names are quoted as SQL needs them.
type Server struct {
	Version        int
	User, Database string
	Standby, Fsync bool
	// MayCreate is set if the user can create a schema and a publication.
	MayCreate bool
	// Logical is set if changes can be captured, and SlotsBounded if a slot cannot keep WAL without limit.
	Logical, SlotsBounded bool
	// Unowned names callfold's objects that belong to another role, as in "TABLE callfold.calls".
	Unowned []string
	// Overbroad names the publications that carry callfold's internal tables.
	Overbroad []string
}

// Server describes the server.
func (s *Store) Server(ctx context.Context) (Server, error) {
	rows, _ := s.pool.Query(ctx, inspectServer)
	server, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[Server])
	return server, failure("reading the server's settings", err)
}

// A Slot is a replication slot.
type Slot struct {
	Name string
	// Lost is set once WAL that the slot needs has been removed.
	Active, Lost bool
	// Kept is the bytes of WAL that it keeps from being removed.
	Kept int64
}

// Slots lists the replication slots of the whole server.
func (s *Store) Slots(ctx context.Context) ([]Slot, error) {
	rows, _ := s.pool.Query(ctx, inspectSlots)
	slots, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Slot])
	return slots, failure("listing replication slots", err)
}

// A Published is a table or partition, not callfold's, whose updates are published with columns that can be stored out of line.
type Published struct {
	// Root is the table at the top of its partition tree, or else the same as Name.
	Root, Name            string
	Identity              string
	Publications, Columns []string
	// Toasted is set if values have been stored out of line.
	Toasted bool
	// ColumnList is set if a publication names the columns that it takes from the tree.
	ColumnList bool
}

// Published lists them in the order of their roots.
func (s *Store) Published(ctx context.Context) (tables []Published, err error) {
	err = s.inTx(ctx, func(tx pgx.Tx) error {
		// The planner takes every table for a thousand partitions, and would spend seconds compiling.
		if _, err := tx.Exec(ctx, "SET LOCAL jit = off"); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, inspectPublished)
		tables, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Published])
		return err
	})
	return tables, failure("listing published tables", err)
}
