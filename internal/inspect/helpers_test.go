package inspect_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/callfold/callfold/internal/cli"
	"github.com/callfold/callfold/internal/inspect"
	"github.com/callfold/callfold/internal/testenv"
)

// Under the name callfold, the test binary is the program.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == "callfold" {
		os.Exit(cli.Main())
	}
	// Only stores that a test names may be examined.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CALLFOLD_") && strings.HasSuffix(name, "_URL") {
			os.Unsetenv(name)
		}
	}
	testenv.Main(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A database is a user's session on one.
type database struct {
	t    *testing.T
	url  string
	conn *pgx.Conn
}

func connect(t *testing.T, url string) *database {
	db := &database{t, url, must(pgx.Connect(t.Context(), url))}
	t.Cleanup(func() { db.conn.Close(context.Background()) })
	return db
}

// exec runs each statement in a transaction of its own.
func (db *database) exec(statements ...string) {
	db.t.Helper()
	for _, sql := range statements {
		if _, err := db.conn.Exec(db.t.Context(), sql); err != nil {
			db.t.Fatalf("%.300s\n%v", sql, err)
		}
	}
}

// text returns what a query gives, a row on each line.
func (db *database) text(query string) string {
	db.t.Helper()
	rows, _ := db.conn.Query(db.t.Context(), "SELECT q::text FROM ("+strings.TrimSuffix(strings.TrimSpace(query), ";")+") q")
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		db.t.Fatalf("%s\n%v", query, err)
	}
	return strings.Join(lines, "\n")
}

// capture begins to read a publication as a CDC tool does. Each call of the result returns the row messages since the last.
func (db *database) capture(publication string) func() (changes []pglogrepl.Message, volume inspect.Volume) {
	slot := "capture_" + strings.ToLower(rand.Text())
	db.exec("SELECT pg_create_logical_replication_slot('" + slot + "', 'pgoutput', true)")
	return func() (changes []pglogrepl.Message, volume inspect.Volume) {
		rows, _ := db.conn.Query(db.t.Context(),
			"SELECT data FROM pg_logical_slot_get_binary_changes($1, NULL, NULL, 'proto_version', '1', 'publication_names', $2)", slot, publication)
		for _, data := range must(pgx.CollectRows(rows, pgx.RowTo[[]byte])) {
			if bytes.ContainsAny(data[:1], "IUD") {
				changes = append(changes, must(pglogrepl.Parse(data)))
				volume.Changes, volume.Bytes = volume.Changes+1, volume.Bytes+int64(len(data))
			}
		}
		return changes, volume
	}
}

// bulky returns text that does not compress, and so is stored out of line.
func bulky() string {
	var b strings.Builder
	for range 200 {
		b.WriteString(rand.Text())
	}
	return b.String()
}

func run(t *testing.T, args ...string) (status int, stdout, stderr string) {
	var out, log bytes.Buffer
	status = cli.Run(t.Context(), args, &cli.Terminal{Out: &out, Err: &log})
	return status, out.String(), log.String()
}

// findings maps "check subject" to what the doctor found of it. Commands of like findings are put together.
type findings map[string]inspect.Finding

func doctor(t *testing.T, args ...string) findings {
	t.Helper()
	status, out, log := run(t, append([]string{"doctor", "--json"}, args...)...)
	var result struct {
		Stores []inspect.Report `json:"stores"`
	}
	if err := json.Unmarshal([]byte(out), &result); err != nil {
		t.Fatalf("%v\n%s%s", err, out, log)
	}
	found, wantStatus := findings{}, 0
	for _, report := range result.Stores {
		for _, f := range report.Findings {
			key := strings.TrimSpace(f.Check + " " + f.Subject)
			f.Fix = append(found[key].Fix, f.Fix...)
			if found[key] = f; f.Severity == inspect.Problem {
				wantStatus = 1
			}
		}
	}
	if status != wantStatus {
		t.Errorf("exit status %d for %s", status, out)
	}
	return found
}

// expect returns a finding, which must have the severity and hold the words.
func (found findings) expect(t *testing.T, key string, severity inspect.Severity, words ...string) inspect.Finding {
	t.Helper()
	f := found[key]
	if f.Severity != severity {
		t.Fatalf("no %s %q in %+v", severity, key, found)
	}
	for _, word := range words {
		if !strings.Contains(f.Found, word) {
			t.Errorf("%q is not in: %s", word, f.Found)
		}
	}
	return f
}

// expectNone also fails if the checks were cut short.
func (found findings) expectNone(t *testing.T, prefixes ...string) {
	t.Helper()
	for key, f := range found {
		for _, prefix := range append(prefixes, "connection") {
			if strings.HasPrefix(key, prefix) {
				t.Errorf("unexpected: %+v", f)
			}
		}
	}
}

// A shell runs scripts with callfold on the PATH.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func newShell(t *testing.T, env ...string) *shell {
	dir := t.TempDir()
	if err := os.Symlink(must(os.Executable()), filepath.Join(dir, "callfold")); err != nil {
		t.Fatal(err)
	}
	return &shell{t, dir, append(append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"), env...)}
}

func (s *shell) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), "bash", "-euc", script)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

func (s *shell) run(script string) string {
	s.t.Helper()
	out, err := s.command(script).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return string(out)
}

// watch starts an estimate, and returns once it is watching. Stop sends it a signal, and returns what it printed.
func (s *shell) watch(command string) (stop func(os.Signal) string) {
	s.t.Helper()
	var out bytes.Buffer
	log := must(os.CreateTemp(s.dir, "log"))
	defer log.Close()
	cmd := s.command("exec " + command)
	cmd.Stdout, cmd.Stderr = &out, log
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	logged := func() string { return string(must(os.ReadFile(log.Name()))) }
	testenv.Eventually(s.t, "the estimate to begin", func() bool { return logged() != "" })
	return func(signal os.Signal) string {
		s.t.Helper()
		_ = cmd.Process.Signal(signal) // if it has ended, Wait says how
		if err := cmd.Wait(); err != nil && signal != os.Kill || !strings.HasPrefix(logged(), "Watching") {
			s.t.Fatalf("%s\n%v\n%s%s", command, err, &out, logged())
		}
		return out.String()
	}
}
