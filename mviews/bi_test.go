package mviews

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/devstack"
	"github.com/callfold/callfold/internal/metrics"
	"github.com/callfold/callfold/internal/testenv"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// biTenants each get a login, bi_0 and up, and one more call than the tenant before.
var biTenants = []string{"acme", "rival", `x' OR 1=1 OR '`, `back\`, "</filter><a b=\"&amp;]]>", "a;\nDROP USER admin; -- ? {{.}} $1", "ऐक्मे", "acme "}

// A biSite is a ClickHouse of its own, since users belong to the whole server.
type biSite struct {
	*Store
	engine *devstack.ClickHouse
	access BIAccess
	dir    string
}

func biLogin(user, tenant string, costs bool) BILogin {
	hash := sha256.Sum256([]byte("password of " + user))
	return BILogin{User: user, Hash: hash[:], Tenant: tenant, Costs: costs}
}

func biMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBISite(t *testing.T) *biSite {
	t.Helper()
	b, err := &biSite{dir: t.TempDir()}, error(nil)
	b.engine, err = devstack.StartClickHouse(t.Context(), devstack.ClickHouseOptions{Dir: b.dir})
	biMust(t, err)
	t.Cleanup(func() { biMust(t, b.engine.Stop()) })
	b.access = BIAccess{Database: "callfold", Limits: BILimits{Memory: 64 << 20, Time: 2 * time.Minute, Threads: 1, Queries: 2}}
	for i, tenant := range biTenants {
		b.access.Logins = append(b.access.Logins, biLogin(fmt.Sprint("bi_", i), tenant, false))
	}
	b.access.Logins = append(b.access.Logins, biLogin("bi_costs", "acme", true), biLogin("bi_all", "", true))
	b.access.Logins[0].ExpiresAt = new(time.Now().Add(time.Hour))
	biMust(t, b.engine.SetUsers(t.Context(), []byte(b.access.XML())))
	b.Store, err = Open(b.engine.URL())
	biMust(t, err)
	t.Cleanup(b.Close)
	biMust(t, b.Migrate(t.Context()))
	biMust(t, b.CreateBIViews(t.Context()))

	r := rand.New(rand.NewPCG(1, 1))
	var facts []call.Fact
	for i, tenant := range biTenants {
		for n := range i + 1 {
			id := fmt.Sprint(n)
			if i > 0 {
				id = fmt.Sprint("private-", n)
			}
			facts = append(facts, randomFact(r, tenant, id, time.Now().Add(-time.Hour)))
		}
	}
	// acme's one call is revised, and its three facts stay unmerged.
	biMust(t, b.conn.Exec(t.Context(), "SYSTEM STOP MERGES facts"))
	ship(t, b.Store, facts...)
	revised := randomFact(r, "acme", "0", facts[0].Call.StartedAt.AsTime())
	revised.Call.Revision, revised.Call.Cost, revised.Call.Currency = new(uint32(2)), "1.25", "USD"
	revised.Call.Timeline = []*pb.Transition{{Status: pb.Status_DIALING, At: revised.Call.StartedAt}, {Status: pb.Status_BUSY, At: revised.Call.EndedAt}}
	ship(t, b.Store, retracted(facts[0]), revised)
	views, err := b.Views(t.Context())
	biMust(t, err)
	for _, change := range views.Plan(metrics.Reports) {
		biMust(t, b.Apply(t.Context(), change))
	}
	return b
}

// as runs SQL over HTTP, and returns the answer or the error's text.
func (b *biSite) as(ctx context.Context, user, sql string) string {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+b.engine.HTTPAddr(), strings.NewReader(sql))
	if err != nil {
		return err.Error()
	}
	req.SetBasicAuth(user, "password of "+user)
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	return strings.TrimSpace(string(body))
}

func (b *biSite) want(t *testing.T, user, sql, want string) {
	t.Helper()
	if got := b.as(t.Context(), user, sql); got != want {
		t.Errorf("%s: %s\n got %q\nwant %q", user, sql, got, want)
	}
}

// refused takes a pattern for the name of ClickHouse's error.
func (b *biSite) refused(t *testing.T, user, sql, name string) {
	t.Helper()
	if got := b.as(t.Context(), user, sql); !regexp.MustCompile(`\((` + name + `)\)`).MatchString(got) {
		t.Errorf("%s: %s\n got %q\nwant %s", user, sql, got, name)
	}
}

func TestBILogins(t *testing.T) {
	t.Parallel()
	b := newBISite(t)
	t.Run("a login sees its tenant's current calls", b.ownRows)
	t.Run("and nothing of others", b.otherTenants)
	t.Run("it cannot raise a limit, write, or reach a file or URL", b.guards)
	t.Run("it fails alone", b.failsAlone)
	t.Run("a big grouping spills and finishes", b.spills)
	t.Run("SQL and XML agree", b.renderingsAgree)
	t.Run("an ended login cannot connect", func(t *testing.T) {
		b.access.Logins[0].Ended = true
		biMust(t, b.engine.SetUsers(t.Context(), []byte(b.access.XML())))
		b.refused(t, "bi_0", "SELECT 1", "AUTHENTICATION_FAILED")
		b.want(t, "bi_1", "SELECT count() FROM calls", "2")
	})
}

func (b *biSite) ownRows(t *testing.T) {
	for i, tenant := range biTenants {
		var each []string
		for _, view := range biViews[:4] {
			each = append(each, "SELECT DISTINCT hex(tenant) FROM "+view)
		}
		user := fmt.Sprint("bi_", i)
		b.want(t, user, strings.Join(each, " UNION ALL "), strings.TrimSpace(strings.Repeat(fmt.Sprintf("%X\n", tenant), len(each))))
		b.want(t, user, "SELECT count() FROM calls", fmt.Sprint(i+1))
	}
	b.want(t, "bi_0", "SELECT call_id, attempt > 0, revision FROM (SELECT * FROM calls)", "0\t1\t2")
	b.want(t, "bi_0", "SELECT step, status, at = started_at FROM call_transitions ORDER BY step", "1\tDIALING\t1\n2\tBUSY\t0")
	b.want(t, "bi_costs", "SELECT tenant, cost, currency FROM calls_with_costs", "acme\t1.25\tUSD")
	b.want(t, "bi_all", "SELECT uniqExact(tenant), count() FROM calls_with_costs", "8\t36")
	b.want(t, "bi_all", "SELECT sum(contacts) > 0, (SELECT max(peak_concurrency) > 0 FROM daily_concurrency) FROM daily_contacts", "1\t1")
	b.refused(t, "bi_0", "SELECT cost FROM calls_with_costs", "ACCESS_DENIED")
	b.refused(t, "bi_0", "SELECT cost FROM calls", "UNKNOWN_IDENTIFIER")

	// A driver sends its deadline as a setting.
	conn, err := clickhouse.Open(&clickhouse.Options{Addr: []string{b.engine.Addr()}, Auth: clickhouse.Auth{Username: "bi_1", Password: "password of bi_1"}})
	biMust(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var n uint64
	if err := conn.QueryRow(ctx, "SELECT count() FROM calls").Scan(&n); err != nil || n != 2 {
		t.Errorf("over the native protocol: %d, %v", n, err)
	}
}

func (b *biSite) otherTenants(t *testing.T) {
	for _, view := range biViews {
		b.want(t, "bi_costs", "SELECT count() FROM "+view+" WHERE tenant = 'rival'", "0")
		// A condition that met another tenant's row would fail, and say so.
		b.want(t, "bi_costs", "SELECT count() > 0 FROM "+view+" WHERE NOT throwIf(tenant != 'acme')", "1")
	}
	b.want(t, "bi_0", "SELECT count() FROM calls WHERE toInt32(call_id) = 0", "1")
	b.want(t, "bi_0", "SELECT count() FROM (SELECT * FROM calls) AS c JOIN call_transitions AS s USING call_id WHERE toInt32(c.call_id) = 0", "2")
	b.want(t, "bi_0", "SELECT uniqExact(tenant) FROM merge('^call')", "1")
	b.want(t, "bi_0", "SHOW TABLES", "call_transitions\ncalls\ndaily_concurrency\ndaily_contacts")
	for _, table := range []string{"facts", "counters", "report_contacts", "system.processes", "system.parts", "system.users", "system.errors", "system.row_policies"} {
		b.refused(t, "bi_0", "SELECT * FROM "+table, "ACCESS_DENIED")
	}
}

func (b *biSite) guards(t *testing.T) {
	for _, s := range b.access.Settings() {
		if !s.Changeable {
			b.refused(t, "bi_0", fmt.Sprintf("SELECT 1 SETTINGS %s = %d", s.Name, map[bool]int{true: 1}[s.Value == "0"]), "READONLY")
		}
	}
	file := filepath.Join(b.dir, "data", "note.txt")
	biMust(t, os.WriteFile(file, []byte("private\n"), 0o600))
	web := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a login reached a URL") }))
	defer web.Close()
	b.want(t, "bi_0", "SELECT getSetting('readonly'), getSetting('max_memory_usage') SETTINGS profile = 'default'", "1\t67108864")
	// A server asks for a grant. The engine library does not, so devstack makes the function fail.
	for _, sql := range []string{"SELECT file('" + file + "')", "SELECT * FROM file('" + file + "', LineAsString)"} {
		if got := b.as(t.Context(), "bi_0", sql); !regexp.MustCompile("ACCESS_DENIED|READONLY|getcwd failed").MatchString(got) {
			t.Errorf("%s gave %q", sql, got)
		}
	}
	const denied = "ACCESS_DENIED|READONLY"
	for sql, name := range map[string]string{
		"SELECT 1 SETTINGS max_execution_time = 0":                                              "SETTING_CONSTRAINT_VIOLATION",
		"SELECT 1 SETTINGS max_execution_time = 121":                                            "SETTING_CONSTRAINT_VIOLATION",
		"SELECT * FROM (SELECT 1 SETTINGS max_memory_usage = 0)":                                "READONLY",
		"SELECT 1 FROM calls SETTINGS additional_table_filters = {'facts':'1'}":                 "READONLY",
		"SELECT * FROM (SELECT 1 FROM calls SETTINGS additional_table_filters = {'facts':'1'})": "READONLY",
		"INSERT INTO facts (tenant) VALUES ('acme')":                                            denied,
		"ALTER TABLE facts DELETE WHERE 1":                                                      denied,
		"DROP VIEW calls":                                                                       denied,
		"CREATE TEMPORARY TABLE t (n Int8)":                                                     denied,
		"SELECT * FROM url('" + web.URL + "', LineAsString)":                                    denied,
	} {
		b.refused(t, "bi_0", sql, name)
	}
}

const biEndless = "SELECT sum(sleep(0.05)) FROM numbers(1e15)"

func (b *biSite) failsAlone(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	var busy sync.WaitGroup
	defer busy.Wait()
	defer hangUp()
	running := func(n int) func() bool {
		return func() bool {
			return scalar(t, b.Store, "SELECT count() FROM system.processes WHERE user = 'bi_1'") == fmt.Sprint(n)
		}
	}
	for range b.access.Limits.Queries {
		busy.Go(func() { b.as(ctx, "bi_1", biEndless) })
	}
	testenv.Eventually(t, "the login's slots to fill", running(2))
	b.refused(t, "bi_1", "SELECT 1", "TOO_MANY_SIMULTANEOUS_QUERIES")
	b.refused(t, "bi_2", "SELECT length(groupArray(number)) FROM numbers(1e9)", "MEMORY_LIMIT_EXCEEDED")
	b.want(t, "bi_2", "SELECT getSetting('max_execution_time')", "120")
	b.refused(t, "bi_2", biEndless+" SETTINGS max_execution_time = 1", "TIMEOUT_EXCEEDED")
	b.refused(t, "bi_0", "SHOW PROCESSLIST", "ACCESS_DENIED")
	b.as(t.Context(), "bi_0", "KILL QUERY WHERE user = 'bi_1' SYNC")

	ship(t, b.Store, randomFact(rand.New(rand.NewPCG(2, 2)), biTenants[2], "late", time.Now()))
	b.want(t, "bi_2", "SELECT count() FROM calls", "4")
	plan, err := metrics.Asker{Tenant: "rival", Now: time.Now()}.Query(&pb.QueryRequest{Metrics: []string{"calls"}})
	biMust(t, err)
	if res, err := b.Query(t.Context(), plan, time.Now(), time.Now()); err != nil || res.Rows[0].Values["calls"].GetNumberValue() != 2 {
		t.Errorf("the gateway's query gave %v, %v", res, err)
	}
	if !running(2)() {
		t.Error("another login's failure, or its KILL, ended a query")
	}
	hangUp()
	testenv.Eventually(t, "a client's queries to end with it", running(0))
}

func (b *biSite) spills(t *testing.T) {
	const big = "SELECT count() FROM (SELECT number, count() AS n, sum(number) AS s, max(number) AS m FROM numbers(1500000) GROUP BY number) WHERE n + s + m > 0"
	b.want(t, "bi_0", big, "1500000")
	unspilled := fmt.Sprint(big, " SETTINGS max_threads = 1, max_bytes_ratio_before_external_group_by = 0, max_memory_usage = ", b.access.Limits.Memory)
	if err := b.conn.Exec(t.Context(), unspilled); code(err) != outOfMemory {
		t.Errorf("the grouping fits in memory, so it shows nothing: %v", err)
	}
}

// The engine cannot run the SQL. It can parse it, and write what it read from the XML as SQL.
func (b *biSite) renderingsAgree(t *testing.T) {
	// SHOW ACCESS hides hashes, XML has no expiry, and the rest are spellings.
	ignored := regexp.MustCompile(` OR REPLACE| IF NOT EXISTS| BY '[0-9a-f]{64}'| VALID UNTIL '[^']*'|` + "`")
	spellings := strings.NewReplacer("sha256_hash", "sha256_password", "DROP ALL SETTINGS, DROP ALL PROFILES, ADD ", "", "= true", "= 1", "= false", "= 0", ". ", " ", ".,", ",")
	parse := func(statements []string) (plain []string) {
		biMust(t, b.conn.QueryRow(t.Context(), "SELECT arrayMap(s -> formatQuerySingleLine(s), splitByChar('\\0', "+metrics.Quote(strings.Join(statements, "\x00"))+"))").Scan(&plain))
		for i, s := range plain {
			plain[i] = ignored.ReplaceAllString(s, "")
		}
		return plain
	}
	canonical := func(statements []string) (kept []string) {
		for _, s := range statements {
			if strings.Contains(s, "bi_") {
				kept = append(kept, strings.Replace(spellings.Replace(s), "ALTER SETTINGS", "CREATE SETTINGS", 1))
			}
		}
		slices.Sort(kept)
		return slices.Compact(kept)
	}
	split := func(sql string) []string { return strings.Split(strings.TrimSuffix(sql, ";\n"), ";\n") }
	rows, err := b.conn.Query(t.Context(), "SHOW ACCESS")
	biMust(t, err)
	var shown []string
	for rows.Next() {
		var s string
		if biMust(t, rows.Scan(&s)); strings.Contains(s, "bi_") {
			// Without its hash, a user's method does not parse.
			shown = append(shown, strings.Replace(s, "sha256_password", "sha256_hash BY '"+strings.Repeat("0", 64)+"'", 1))
		}
	}
	biMust(t, rows.Err())
	sql := b.access.SQL()
	fromSQL := canonical(parse(split(sql)))
	if diff := cmp.Diff(canonical(parse(shown)), fromSQL); diff != "" || len(fromSQL) != 1+8*9+11+6 {
		t.Errorf("%d statements; -XML +SQL:\n%s", len(fromSQL), diff)
	}
	for _, l := range b.access.Logins {
		if want := fmt.Sprintf("%s IDENTIFIED WITH sha256_hash BY '%x'", l.User, l.Hash); !strings.Contains(sql, want) {
			t.Errorf("the SQL lacks %s", want)
		}
	}
	if n := strings.Count(sql, "VALID UNTIL '"+b.access.Logins[0].ExpiresAt.UTC().Format(time.DateTime)); n != 1 {
		t.Errorf("the SQL has the expiry %d times", n)
	}
	ended := BIAccess{Database: "other", Limits: b.access.Limits, Logins: []BILogin{{User: "bi_x", Tenant: "acme", Ended: true}}}
	if drops := parse(split(ended.SQL())); drops[0] != "DROP USER IF EXISTS bi_x" {
		t.Errorf("an ended login gives %q", drops)
	}
	if err := b.ApplyBI(t.Context(), b.access); !errors.Is(err, ErrUsersInFile) {
		t.Errorf("SQL over logins from a file gave %v", err)
	}
}
