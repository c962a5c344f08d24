package inspect_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/callfold/callfold/internal/inspect"
	"github.com/callfold/callfold/internal/records"
	"github.com/callfold/callfold/internal/testenv"
)

// newRole makes a user with no privileges.
func (db *database) newRole() (name, address string) {
	u := must(url.Parse(db.url))
	name = u.Path[1:] + "_user"
	db.exec("CREATE ROLE " + name + " LOGIN PASSWORD 'secret'")
	u.User = url.UserPassword(name, "secret")
	return name, u.String()
}

func TestDoctorClosesTheToastHole(t *testing.T) {
	const columns = "CREATE TABLE calls (id int PRIMARY KEY, transcript text, seconds int)"
	partitioned := []string{
		columns + " PARTITION BY RANGE (id)", "CREATE TABLE early PARTITION OF calls FOR VALUES FROM (0) TO (2)",
		"CREATE TABLE late PARTITION OF calls DEFAULT PARTITION BY HASH (id)", "CREATE TABLE late_0 PARTITION OF late FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
	}
	for name, c := range map[string]struct {
		setup      []string
		identities string
	}{
		"a plain table": {[]string{columns, "CREATE PUBLICATION p FOR TABLE calls"}, "public.calls DEFAULT."},
		"partitions under a parent that looks mended": {
			slices.Concat(partitioned, []string{"ALTER TABLE calls REPLICA IDENTITY FULL", "CREATE PUBLICATION p FOR TABLE calls WITH (publish_via_partition_root)"}),
			"public.calls FULL, public.early DEFAULT, public.late DEFAULT, public.late_0 DEFAULT.",
		},
		"partitions published as themselves": {
			slices.Concat(partitioned, []string{"CREATE PUBLICATION p FOR ALL TABLES"}), "public.early DEFAULT, public.late_0 DEFAULT.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, transcript := connect(t, testenv.Postgres(t)), bulky()
			db.exec(c.setup...)
			doctor(t, "--source-url", db.url).expect(t, "toast public.calls", inspect.Note)
			db.exec("INSERT INTO calls SELECT id, '" + transcript + "' FROM generate_series(1, 2) id")
			sent := db.capture("p")
			wholeUpdates := func() (n int) {
				db.exec("UPDATE calls SET seconds = 1")
				changes, _ := sent()
				if len(changes) != 2 {
					t.Fatalf("%d changes were sent", len(changes))
				}
				for _, change := range changes {
					update := change.(*pglogrepl.UpdateMessage)
					if update.NewTuple.Columns[1].DataType != pglogrepl.TupleDataTypeToast {
						t.Error("the new row has the transcript")
					}
					if update.OldTupleType == pglogrepl.UpdateMessageTupleTypeOld && string(update.OldTuple.Columns[1].Data) == transcript {
						n++
					}
				}
				return n
			}
			if wholeUpdates() != 0 {
				t.Fatal("there is no hole")
			}
			db.exec(doctor(t, "--source-url", db.url).expect(t, "toast public.calls", inspect.Problem, "in transcript)", c.identities).Fix...)
			if wholeUpdates() != 2 {
				t.Error("the fix left a hole")
			}
			doctor(t, "--source-url", db.url).expectNone(t, "toast")
		})
	}
}

func TestDoctorReadsWhatIsPublished(t *testing.T) {
	db := connect(t, testenv.Postgres(t))
	for _, name := range []string{"listed", "left_out", "inserts_only", "unpublished"} {
		db.exec("CREATE TABLE "+name+" (id text PRIMARY KEY, body text, secret text)", "INSERT INTO "+name+" VALUES ('a', '"+bulky()+"')")
	}
	db.exec("CREATE PUBLICATION p FOR TABLE listed (id, body), left_out (id)", "CREATE PUBLICATION q FOR TABLE inserts_only WITH (publish = 'insert')")
	found := doctor(t, "--source-url", db.url)
	if f := found.expect(t, "toast public.listed", inspect.Problem, "in body)"); len(f.Fix) > 0 {
		t.Errorf("under a column list this would break updates: %q", f.Fix)
	}
	found.expectNone(t, "toast public.left_out", "toast public.inserts_only", "toast public.unpublished")
}

func TestDoctorFindsSlots(t *testing.T) {
	db := connect(t, testenv.Postgres(t))
	db.exec("SELECT pg_create_logical_replication_slot('forgotten', 'pgoutput')", "SELECT pg_create_logical_replication_slot('slow', 'pgoutput', true)")
	found := doctor(t, "--postgres-url", db.url)
	found.expect(t, "slot forgotten", inspect.Warning, "Nothing is reading")
	found.expectNone(t, "slot slow")

	db.exec("SELECT pg_logical_emit_message(true, 'filler', repeat('x', 2 << 20))")
	found = doctor(t, "--postgres-url", db.url, "--slot-mib", "1")
	db.exec(found.expect(t, "slot slow", inspect.Problem, "lags").Fix...)
	db.exec(found.expect(t, "slot forgotten", inspect.Problem).Fix...)
	db.exec(found.expect(t, "slot-limit", inspect.Warning).Fix...)
	testenv.Eventually(t, "the limit to be in force", func() bool { return db.text("SELECT current_setting('max_slot_wal_keep_size')") == "(50GB)" })
	doctor(t, "--postgres-url", db.url).expectNone(t, "slot")
}

func TestDoctorFindsPostgresPrivileges(t *testing.T) {
	db := connect(t, testenv.Postgres(t))
	store := must(records.Open(db.url))
	defer store.Close()
	if err := store.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	db.exec("SELECT callfold.add_month('2026-11-01')", "CREATE PUBLICATION everything FOR ALL TABLES")
	name, address := db.newRole()
	found := doctor(t, "--postgres-url", address)
	found.expectNone(t, "toast")
	db.exec(found.expect(t, "publication everything", inspect.Warning).Fix...)
	db.exec(found.expect(t, "privileges "+name, inspect.Problem).Fix...)
	doctor(t, "--postgres-url", address).expectNone(t, "privileges", "publication")
	connect(t, address).exec("SELECT callfold.add_month('2026-12-01')", "SELECT nextval('callfold.change_seq')")

	wrong := strings.Replace(address, ":secret@", ":hunter2@", 1)
	if f := doctor(t, "--postgres-url", wrong).expect(t, "connection", inspect.Problem, "password"); strings.Contains(f.Found, "hunter2") {
		t.Errorf("the password is shown: %s", f.Found)
	}
}
