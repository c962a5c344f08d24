package mviews

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callfold/callfold/internal/metrics"
)

// noAccessStorage is ClickHouse's error when it has nowhere to keep users that SQL creates.
const noAccessStorage = 514

const (
	// biServerQueries is how many queries may be running, whoever's they are, for a login's to be let in.
	// It keeps many logins together from taking the room that shipping needs.
	biServerQueries = 32
	// biLoginShare and biDiskShare bound a login's queries together, in multiples of one query's memory.
	biLoginShare, biDiskShare = 2, 16
)

// biViews are what a login sees. The last is only for those that may see costs.
var biViews = []string{"calls", "call_transitions", "daily_contacts", "daily_concurrency", "calls_with_costs"}

// BILimits hold each login.
type BILimits struct {
	// Memory, Time and Threads cap one query.
	Memory  int64
	Time    time.Duration
	Threads int
	// Queries is how many it may run at once.
	Queries int
}

// A BILogin is a ClickHouse user that reads the BI views.
type BILogin struct {
	// User holds only lower-case letters, digits and underscores.
	User string
	// Hash is the SHA-256 of its password.
	Hash []byte
	// Tenant is empty for all tenants.
	Tenant    string
	Costs     bool
	ExpiresAt *time.Time
	// Ended says that it must not exist, and Applied that ClickHouse has been told so, or of its creation.
	Ended, Applied bool
}

// BIAccess describes all BI logins and their settings profile. It is rendered as SQL or as users.xml.
type BIAccess struct {
	Database string
	Limits   BILimits
	Logins   []BILogin
}

// Database is the name of the store's database.
func (s *Store) Database() string { return s.layout.Database }

// Profile names the settings profile. Profiles belong to the whole server, so each database has its own.
func (a BIAccess) Profile() string {
	sum := sha256.Sum256([]byte(a.Database))
	return fmt.Sprintf("callfold_bi_%x", sum[:4])
}

// A BISetting is one line of the profile. A login can change it only if it is Changeable, and then from 1 to Max if that is set.
type BISetting struct {
	Name, Value string
	Changeable  bool
	Max         int64
}

// Literal is the value in SQL.
func (s BISetting) Literal() string {
	if _, err := strconv.Atoi(s.Value); err == nil {
		return s.Value
	}
	return metrics.Quote(s.Value)
}

// Settings is the profile.
func (a BIAccess) Settings() []BISetting {
	fixed := func(name string, value int64) BISetting { return BISetting{Name: name, Value: fmt.Sprint(value)} }
	l, runTime := a.Limits, int64(a.Limits.Time.Seconds())
	return []BISetting{
		// With 2, a login could set additional_table_filters, which run with the definer's rights.
		fixed("readonly", 1),
		// The newer analyzer takes a subquery's SETTINGS without checking them against readonly or the constraints.
		fixed("allow_experimental_analyzer", 0),
		fixed("max_memory_usage", l.Memory),
		fixed("max_memory_usage_for_user", l.Memory*biLoginShare),
		fixed("max_threads", int64(l.Threads)),
		fixed("max_concurrent_queries_for_user", int64(l.Queries)),
		fixed("max_concurrent_queries_for_all_users", biServerQueries),
		fixed("max_bytes_before_external_group_by", l.Memory/spillShare),
		fixed("max_bytes_before_external_sort", l.Memory/spillShare),
		fixed("max_bytes_ratio_before_external_group_by", 0),
		fixed("max_bytes_ratio_before_external_sort", 0),
		fixed("max_temporary_data_on_disk_size_for_user", l.Memory*biDiskShare),
		fixed("cancel_http_readonly_queries_on_client_close", 1),
		fixed("do_not_merge_across_partitions_select_final", 1),
		// A login's conditions must run after its row policy, or their errors could quote other tenants' values.
		fixed("enable_optimize_predicate_expression", 0),
		fixed("query_plan_merge_filters", 0),
		fixed("optimize_move_to_prewhere", 0),
		// Drivers set these for a timeout or a preview.
		{Name: "max_execution_time", Value: fmt.Sprint(runTime), Changeable: true, Max: runTime},
		{Name: "max_result_rows", Value: "0", Changeable: true},
		{Name: "result_overflow_mode", Value: "throw", Changeable: true},
	}
}

// A BIUser is a login with what follows from it, as the templates take it.
type BIUser struct {
	BILogin
	// Database is quoted, and Filter is SQL that needs no escaping in XML.
	Profile, Database, Filter string
	Views                     []string
}

// Users works out what each login may see.
func (a BIAccess) Users() []BIUser {
	users := make([]BIUser, len(a.Logins))
	for i, l := range a.Logins {
		users[i] = BIUser{BILogin: l, Profile: a.Profile(), Database: identifier(a.Database), Views: biViews}
		if !l.Costs {
			users[i].Views = biViews[:len(biViews)-1]
		}
		if l.Tenant != "" {
			users[i].Filter = ofTenant(l.Tenant)
		}
	}
	return users
}

// XML returns a file for ClickHouse's users.d. It cannot express an expiry, so it must be made again when one passes.
func (a BIAccess) XML() string { return render("bi xml", a) }

// SQL returns the statements that make ClickHouse agree, each ending in a semicolon and a newline. A repeat is harmless.
func (a BIAccess) SQL() string {
	// Drops come first, so that no other failure can hold one up.
	var drops, creates strings.Builder
	for _, u := range a.Users() {
		if u.Ended {
			drops.WriteString(render("bi drop", u))
		} else {
			creates.WriteString(render("bi create", u))
		}
	}
	return drops.String() + render("bi profile", a) + creates.String()
}

// CreateBIViews creates the views that logins read, or brings them up to date.
func (s *Store) CreateBIViews(ctx context.Context) error {
	for _, name := range biViews {
		if err := s.conn.Exec(ctx, "CREATE OR REPLACE VIEW "+s.layout.Table(name)+" "+render("bi view "+name, s.layout)); err != nil {
			return failure("create the view "+name, err)
		}
	}
	return nil
}

// ErrUsersInFile says that ClickHouse takes its BI logins from users.xml, and not from SQL.
var ErrUsersInFile = errors.New("ClickHouse takes its BI logins from a file")

// ApplyBI runs the SQL of the logins that ClickHouse does not have as described. The others keep their sessions.
func (s *Store) ApplyBI(ctx context.Context, a BIAccess) error {
	var inFile bool
	var users []string
	err := s.conn.QueryRow(ctx, "SELECT toBool(count()) FROM system.settings_profiles WHERE name = ? AND storage = 'users_xml'", a.Profile()).Scan(&inFile)
	if inFile {
		return ErrUsersInFile
	} else if err == nil {
		err = s.conn.QueryRow(ctx, "SELECT groupArray(name) FROM system.users").Scan(&users)
	}
	if err != nil {
		return failure("list ClickHouse's users", err)
	}
	slices.Sort(users)
	a.Logins = slices.DeleteFunc(slices.Clone(a.Logins), func(l BILogin) bool {
		_, exists := slices.BinarySearch(users, l.User)
		return l.Applied && exists != l.Ended
	})
	for statement := range strings.SplitSeq(strings.TrimSuffix(a.SQL(), ";\n"), ";\n") {
		if err := s.conn.Exec(ctx, statement); code(err) == noAccessStorage {
			return ErrUsersInFile
		} else if err != nil {
			return failure("apply BI logins", err)
		}
	}
	return nil
}
