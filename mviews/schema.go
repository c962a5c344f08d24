package mviews

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"text/template"

	"github.com/ClickHouse/clickhouse-go/v2"
)

const unknownDatabase = 81

//go:embed sql
var sqlFiles embed.FS

var statements = template.Must(template.New("").Funcs(template.FuncMap{"join": strings.Join}).
	ParseFS(sqlFiles, "sql/*.sql", "sql/migrations/*.sql"))

// render fills in a template from the sql folder. Templates and their data are ours, so a failure is a bug.
func render[T any](name string, data T) string {
	var b strings.Builder
	if err := statements.ExecuteTemplate(&b, name, data); err != nil {
		panic(err)
	}
	return b.String()
}

// A layout says where tables live and on which engines. All SQL names its tables through one.
type layout struct {
	Database   string
	Replicated bool
	// Cluster, if set, is the one over whose shards facts and counters are spread.
	Cluster string
	// Prefix sets a second set of tables apart from the live one.
	Prefix string
}

// Table returns the quoted, qualified name of a table.
func (l layout) Table(name string) string {
	return identifier(l.Database) + "." + identifier(l.Prefix+name)
}

// Engine returns the engine clause for a member of the MergeTree family.
func (l layout) Engine(family string, args ...string) string {
	if l.Replicated {
		family = "Replicated" + family
	}
	return family + "(" + strings.Join(args, ", ") + ")"
}

// Deduplication returns the table settings that make it remember recent shipments. Only the last
// shipment is ever repeated, but that may be after a long outage.
func (l layout) Deduplication() string {
	if l.Replicated {
		return "replicated_deduplication_window = 1000, replicated_deduplication_window_seconds = 2592000"
	}
	return "non_replicated_deduplication_window = 1000"
}

func identifier(name string) string {
	return "`" + strings.NewReplacer(`\`, `\\`, "`", "\\`").Replace(name) + "`"
}

// Migrate creates the database if need be, and applies the migrations that it lacks. A repeat, also
// after a failure halfway, is harmless. The caller keeps two processes from running it at once.
func (s *Store) Migrate(ctx context.Context) error {
	err := s.migrateNode(ctx, s.conn, s.createDatabase)
	if err == nil && s.layout.Cluster != "" {
		err = s.onShards(ctx, func(conn clickhouse.Conn) error {
			return s.migrateNode(ctx, conn, func(ctx context.Context) error { return conn.Exec(ctx, s.layout.createDatabase()) })
		})
	}
	return failure("migrate ClickHouse", err)
}

func (s *Store) migrateNode(ctx context.Context, conn clickhouse.Conn, createDatabase func(context.Context) error) error {
	err := migrate(ctx, conn, s.layout)
	if code(err) != unknownDatabase {
		return err
	} else if s.layout.Replicated {
		return fmt.Errorf("create the database with the Replicated engine on every node first: %w", err)
	}
	if err := createDatabase(ctx); err != nil {
		return err
	}
	return migrate(ctx, conn, s.layout)
}

func (l layout) createDatabase() string {
	return "CREATE DATABASE IF NOT EXISTS " + identifier(l.Database)
}

func (s *Store) createDatabase(ctx context.Context) error {
	options := *s.options
	options.Auth.Database = ""
	conn, err := pool(options, 1)
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, s.layout.createDatabase()), conn.Close())
}

func migrate(ctx context.Context, conn clickhouse.Conn, l layout) error {
	if err := conn.Exec(ctx, render("create migrations", l)); err != nil {
		return err
	}
	var applied []string
	if err := conn.QueryRow(ctx, "SELECT groupArray(name) FROM "+l.Table("migrations")).Scan(&applied); err != nil {
		return err
	}
	files, err := fs.Glob(sqlFiles, "sql/migrations/*.sql")
	if err != nil {
		return err
	}
	for _, file := range files {
		name := path.Base(file)
		if slices.Contains(applied, name) {
			continue
		}
		for statement := range strings.SplitSeq(strings.TrimSpace(render(name, l)), ";\n") {
			if err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if err := conn.Exec(ctx, "INSERT INTO "+l.Table("migrations")+" (name) SELECT ?", name); err != nil {
			return fmt.Errorf("record %s: %w", name, err)
		}
	}
	return nil
}
