package inspect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/callfold/callfold/internal/records"
)

const (
	asSuperuser = "Run this in psql as a superuser, or change the service's parameter."
	reload      = "SELECT pg_reload_conf();"
)

func (d *Doctor) examinePostgres(ctx context.Context, r *Report) error {
	server, err := d.Postgres.Server(ctx)
	if err != nil {
		return err
	}
	r.Version = strconv.Itoa(server.Version)
	r.requireVersion("", 15)
	if server.Standby {
		r.add(Problem, "role", "", "It is a standby.", "Name its primary in CALLFOLD_POSTGRES_URL.")
	}
	if !server.Fsync {
		r.add(Problem, "durability", "", "fsync is off, so a power cut can lose stored calls.", asSuperuser, "ALTER SYSTEM SET fsync = on;", reload)
	}
	var grants []string
	if !server.MayCreate {
		grants = append(grants, "GRANT CREATE ON DATABASE "+server.Database+" TO "+server.User+";")
	}
	for _, object := range server.Unowned {
		grants = append(grants, "ALTER "+object+" OWNER TO "+server.User+";")
	}
	if grants != nil {
		r.add(Problem, "privileges", server.User, "This user cannot create or migrate callfold's tables.", "Run this in psql as an administrator.", grants...)
	}
	for _, name := range server.Overbroad {
		r.add(Warning, "publication", name, "It carries callfold's internal tables and columns, which a CDC tool has no use for and bills for.",
			"Give the tool a publication that names your own tables, and the publication callfold for calls. Once it reads those, run this in psql.",
			"DROP PUBLICATION "+name+";")
	}
	return d.examineCapture(ctx, r, d.Postgres, server)
}

func (d *Doctor) examineSource(ctx context.Context, r *Report) error {
	server, err := d.Source.Server(ctx)
	if err != nil {
		return err
	}
	r.Version = strconv.Itoa(server.Version)
	return d.examineCapture(ctx, r, d.Source, server)
}

// examineCapture checks what change data capture rests on.
func (d *Doctor) examineCapture(ctx context.Context, r *Report, store *records.Store, server records.Server) error {
	slots, err := store.Slots(ctx)
	if err != nil {
		return err
	}
	for _, slot := range slots {
		r.checkSlot(slot, d.SlotBytes)
	}
	if !server.SlotsBounded && (len(slots) > 0 || server.Logical) {
		severity := Note
		if len(slots) > 0 {
			severity = Warning
		}
		r.add(severity, "slot-limit", "", "max_slot_wal_keep_size is unbounded, so a replication slot whose reader stops can fill the disk.",
			"Choose a size that the disk can spare; a slot that falls further behind is lost. "+asSuperuser,
			"ALTER SYSTEM SET max_slot_wal_keep_size = '50GB';", reload)
	}
	tables, err := store.Published(ctx)
	for len(tables) > 0 {
		n := 1
		for n < len(tables) && tables[n].Root == tables[0].Root {
			n++
		}
		r.checkToast(tables[:n])
		tables = tables[n:]
	}
	return err
}

func (r *Report) checkSlot(slot records.Slot, limit int64) {
	// A slot's name holds only letters, digits and underscores.
	drop := "SELECT pg_drop_replication_slot('" + slot.Name + "');"
	kept := Size(float64(slot.Kept))
	switch {
	case slot.Lost:
		r.add(Problem, "slot", slot.Name, "WAL that this slot needs is gone, so its reader has missed changes.",
			"Drop it in psql, and have its reader copy the tables again.", drop)
	case !slot.Active:
		severity := Warning
		if slot.Kept > limit {
			severity = Problem
		}
		r.add(severity, "slot", slot.Name, "Nothing is reading this slot. It keeps "+kept+" of WAL, and more with every write.",
			"Start its reader. If it is abandoned, drop it in psql; a reader that came back would have to copy the tables again.", drop)
	case slot.Kept > limit:
		r.add(Problem, "slot", slot.Name, "This slot lags: it keeps "+kept+" of WAL.",
			"Its reader is slow or does not confirm what it has read, or an old transaction holds it back. These show which, in psql.",
			"SELECT r.* FROM pg_stat_replication r JOIN pg_replication_slots s ON s.active_pid = r.pid WHERE s.slot_name = '"+slot.Name+"';",
			"SELECT pid, xact_start, state FROM pg_stat_activity WHERE backend_xid IS NOT NULL ORDER BY xact_start LIMIT 5;")
	}
}

// checkToast judges one table with its partitions. Each has an identity of its own: a partition's decides what
// is logged, and that of the table which it is published as decides how a reader is told to take it.
func (r *Report) checkToast(tree []records.Published) {
	var fix, identities, columns, publications []string
	severity, state := Note, "No value is that large yet."
	for _, table := range tree {
		identities = append(identities, table.Name+" "+table.Identity)
		if table.Identity != "FULL" {
			fix = append(fix, "ALTER TABLE "+table.Name+" REPLICA IDENTITY FULL;")
		}
		if table.Toasted {
			severity, state = Problem, "The table has had such values."
		}
		columns, publications = append(columns, table.Columns...), append(publications, table.Publications...)
	}
	if fix == nil {
		return
	}
	advice := "If rows are ever updated, run this in psql, and again for each new partition. Every update then carries the whole old row, " +
		"from which the reader must take the value; that makes the stream larger."
	if tree[0].ColumnList {
		// Dropping the list for them could publish columns that were kept back on purpose.
		advice, fix = "A publication lists this table's columns, and with a list REPLICA IDENTITY FULL makes every update fail. "+
			"Take the large columns off the list, or publish the whole table and run doctor again.", nil
	}
	r.add(severity, "toast", tree[0].Root, fmt.Sprintf(
		"An update that leaves a large value alone (about 2 kB, in %s) reaches the readers of %s as \"unchanged TOAST\", which they may store as NULL. %s Replica identity: %s.",
		distinct(columns), distinct(publications), state, strings.Join(identities, ", ")), advice, fix...)
}

func distinct(names []string) string {
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// Size words a number of bytes.
func Size(bytes float64) string {
	unit := "B"
	for _, larger := range []string{"kB", "MB", "GB", "TB"} {
		if bytes >= 1000 {
			bytes, unit = bytes/1000, larger
		}
	}
	if unit == "B" {
		return fmt.Sprintf("%.0f B", bytes)
	}
	return fmt.Sprintf("%.1f %s", bytes, unit)
}
