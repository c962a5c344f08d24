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
}

// Table returns the quoted, qualified name of a table.
func (l layout) Table(name string) string { return identifier(l.Database) + "." + identifier(name) }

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
	err := s.migrate(ctx, s.layout)
	if code(err) == unknownDatabase {
		if err = s.createDatabase(ctx); err == nil {
			err = s.migrate(ctx, s.layout)
		}
	}
	return failure("migrate ClickHouse", err)
}

func (s *Store) createDatabase(ctx context.Context) error {
	options := *s.options
	options.Auth.Database = ""
	conn, err := pool(options, 1)
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, "CREATE DATABASE IF NOT EXISTS "+identifier(s.layout.Database)), conn.Close())
}

func (s *Store) migrate(ctx context.Context, l layout) error {
	if err := s.conn.Exec(ctx, render("create migrations", l)); err != nil {
		return err
	}
	var applied []string
	if err := s.conn.QueryRow(ctx, "SELECT groupArray(name) FROM "+l.Table("migrations")).Scan(&applied); err != nil {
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
			if err := s.conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if err := s.conn.Exec(ctx, "INSERT INTO "+l.Table("migrations")+" (name) SELECT ?", name); err != nil {
			return fmt.Errorf("record %s: %w", name, err)
		}
	}
	return nil
}
