package devstack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// nobody is the user and group that PostgreSQL runs as when root starts it.
const nobody = 65534

// PostgresOptions configures [StartPostgres].
type PostgresOptions struct {
	// Dir holds the store's data. It is created if missing.
	Dir string
	// Progress receives a line for each step of an install. Nil discards them.
	Progress io.Writer
	// Config holds lines of postgresql.conf, which override the built-in ones.
	Config []string
}

// Postgres is a PostgreSQL server with logical replication on.
type Postgres struct {
	store
	program string
	config  []string
	// user is who it runs as, or nil for the caller. PostgreSQL refuses root.
	user *syscall.Credential
}

// StartPostgres runs a PostgreSQL by itself, and returns once it takes queries.
func StartPostgres(ctx context.Context, opts PostgresOptions) (*Postgres, error) {
	p := &Postgres{config: opts.Config}
	p.name, p.launch, p.probe = "PostgreSQL", p.launchServer, p.ping
	home := filepath.Join(opts.Dir, postgresHome)
	if os.Geteuid() == 0 {
		p.user = unprivilegedUser(home)
	}
	var err error
	if p.program, err = Program(ctx, postgresSpec(home, p.user), opts.Progress); err != nil {
		return nil, err
	}
	if err := p.open(ctx, opts.Dir, ""); err != nil {
		return nil, err
	}
	return p, nil
}

// URL names the database callfold and a superuser. It works in psql.
func (p *Postgres) URL() string {
	return (&url.URL{
		Scheme: "postgres", User: url.UserPassword("postgres", p.Password), Host: p.Addr(),
		Path: database, RawQuery: "sslmode=disable",
	}).String()
}

// Exec runs SQL as the superuser, on a connection of its own.
func (p *Postgres) Exec(ctx context.Context, sql string) error {
	conn, err := pgconn.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, sql).Close(), conn.Close(ctx))
}

func (p *Postgres) ping(ctx context.Context) error {
	const cannotConnectNow = "57P03" // it is starting or recovering
	err := p.Exec(ctx, "SELECT 1")
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok && reply.Code != cannotConnectNow {
		return fmt.Errorf("%w: %w", errRefused, reply)
	}
	return err
}

// postgresHome is the one folder of the store that PostgreSQL's user owns. It
// holds the data directory, so that a new one can be renamed into place.
const postgresHome = "cluster"

// postgresSpec asks for the major version that wrote the data in home, since no
// other can read it.
func postgresSpec(home string, user *syscall.Credential) Spec {
	spec := Spec{
		Name: "postgres", MinVersion: 15, sibling: "initdb", runAs: user,
		Conda: "postgresql>=15", Apt: "postgresql", Brew: "postgresql@17",
	}
	written, _ := os.ReadFile(filepath.Join(home, "data", "PG_VERSION"))
	version := strings.TrimSpace(string(written))
	if major, err := strconv.Atoi(version); err == nil {
		spec.MinVersion, spec.maxVersion = major, major
		spec.Conda, spec.Apt, spec.Brew = "postgresql="+version+".*", "postgresql-"+version, "postgresql@"+version
	}
	return spec
}

// unprivilegedUser is whoever owns home already, or else nobody.
func unprivilegedUser(home string) *syscall.Credential {
	var stat syscall.Stat_t
	if syscall.Stat(home, &stat) == nil && stat.Uid != 0 {
		return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}
	}
	return &syscall.Credential{Uid: nobody, Gid: nobody}
}

func (p *Postgres) launchServer(ctx context.Context) (*process, error) {
	home, err := p.openHome()
	if err != nil {
		return nil, err
	}
	defer home.Close()
	data := filepath.Join(home.Name(), "data")
	if !exists(data) {
		if err := p.initialise(ctx, home); err != nil {
			return nil, err
		}
	}
	config := filepath.Join(data, "postgresql.conf")
	err = renderTo(config, "postgresql.conf", struct {
		state
		Extra []string
	}{p.state, p.config})
	if err == nil && p.user != nil {
		err = os.Lchown(config, int(p.user.Uid), int(p.user.Gid))
	}
	if err != nil {
		return nil, err
	}
	// After a kill, the process id in this file may be a zombie's or a stranger's,
	// which PostgreSQL would take for a running server. The run lock knows better.
	if err := os.Remove(filepath.Join(data, "postmaster.pid")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return p.spawn(ctx, launchSpec{
		cmd: p.command(context.WithoutCancel(ctx), home, p.program, "data"),
		// A fast shutdown, and an immediate one, which also ends busy backends.
		stopSignal: syscall.SIGINT, orphanSignal: syscall.SIGQUIT,
	})
}

func (p *Postgres) openHome() (*os.File, error) {
	home := filepath.Join(p.dir, postgresHome)
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	if p.user != nil {
		if err := os.Lchown(home, int(p.user.Uid), int(p.user.Gid)); err != nil {
			return nil, fmt.Errorf("hand the data folder to a user other than root: %w", err)
		}
	}
	return os.Open(home)
}

// initialise creates the data directory, with its password and database, whole
// or not at all.
func (p *Postgres) initialise(ctx context.Context, home *os.File) error {
	const draft = "data.new"
	if err := os.RemoveAll(filepath.Join(home.Name(), draft)); err != nil {
		return err
	}
	initdb := beside(p.program, "initdb")
	_, err := runTool(p.command(ctx, home, initdb, draft,
		"--username=postgres", "--auth=reject", "--encoding=UTF8", "--locale=C", "--no-sync"))
	if err != nil {
		return err
	}
	script, err := render("postgres-init.sql", struct{ Password, Database string }{p.Password, database})
	if err != nil {
		return err
	}
	single := p.command(ctx, home, p.program, draft, "--single", "-F", "-c", "exit_on_error=on", "postgres")
	single.Stdin = bytes.NewReader(script)
	if _, err := runTool(single); err != nil {
		return err
	}
	// This truncates initdb's file, which keeps its owner.
	rules := "host all all 127.0.0.1/32 scram-sha-256\nhost replication all 127.0.0.1/32 scram-sha-256\n"
	if err := os.WriteFile(filepath.Join(home.Name(), draft, "pg_hba.conf"), []byte(rules), 0o600); err != nil {
		return err
	}
	if _, err := runTool(p.command(ctx, home, initdb, draft, "--sync-only")); err != nil {
		return err
	}
	return os.Rename(filepath.Join(home.Name(), draft), filepath.Join(home.Name(), "data"))
}

// command prepares one of PostgreSQL's programs to work on a data directory in home.
func (p *Postgres) command(ctx context.Context, home *os.File, program, data string, args ...string) *exec.Cmd {
	cmd := commandAs(ctx, p.user, program, args...)
	path := home.Name()
	if p.user != nil {
		// Root's folders are often closed to others, so the way in is an open file.
		cmd.ExtraFiles, path = []*os.File{home}, inheritedDir(home)
	}
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Env = append(env, "LC_ALL=C", "PGDATA="+filepath.Join(path, data))
	return cmd
}
