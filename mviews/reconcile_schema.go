package mviews

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

type tableColumn struct {
	Table string `ch:"table"`
	Name  string `ch:"name"`
	Type  string `ch:"type"`
	Key   bool   `ch:"key"`
}

// columns returns those of each of the tables that exists.
func (t Tables) columns(ctx context.Context, conn clickhouse.Conn, tables ...string) (map[string][]tableColumn, error) {
	var all []tableColumn
	err := conn.Select(ctx, &all, "SELECT table, name, type, toBool(is_in_sorting_key) AS key FROM system.columns WHERE database = ? AND table IN (?) ORDER BY position",
		t.layout.Database, tables)
	columns := map[string][]tableColumn{}
	for _, c := range all {
		columns[c.Table] = append(columns[c.Table], c)
	}
	return columns, err
}

// view is the name of the view that feeds the counters.
func (t Tables) view() string { return t.layout.Prefix + "count_facts" }

// namesOf returns the one or two names under which a shard has facts or counters.
func (t Tables) namesOf(table string) []string {
	return slices.Compact([]string{t.layout.Prefix + table, t.layout.LocalName(table)})
}

// names lists all that a shipment passes through, in an order in which it can be dropped.
func (t Tables) names() []string {
	return slices.Concat([]string{t.view()}, t.namesOf("facts"), t.namesOf("counters"))
}

// create runs those statements of the migrations that define some tables. A repeat is harmless.
func (t Tables) create(ctx context.Context, conn clickhouse.Conn, names ...string) error {
	files, err := fs.Glob(sqlFiles, "sql/migrations/*.sql")
	if err != nil {
		return err
	}
	for _, file := range files {
		for statement := range strings.SplitSeq(strings.TrimSpace(render(path.Base(file), t.layout)), ";\n") {
			_, subject, _ := strings.Cut(statement, identifier(t.layout.Database)+".")
			if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(subject, identifier(name)) }) {
				if err := conn.Exec(ctx, statement); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t Tables) drop(ctx context.Context, conn clickhouse.Conn, names ...string) error {
	for _, name := range names {
		// Past 50 GB, ClickHouse would refuse.
		if err := conn.Exec(ctx, "DROP TABLE IF EXISTS "+t.store.layout.Table(name)+" SYNC SETTINGS max_table_size_to_drop = 0"); err != nil {
			return err
		}
	}
	return nil
}

// Faults names the tables that are missing, and the columns that are missing or have another type.
func (t Tables) Faults(ctx context.Context) ([]string, error) { return t.checkSchema(ctx, false) }

// RestoreSchema puts back what Faults names. What it adds is empty.
func (t Tables) RestoreSchema(ctx context.Context) error {
	_, err := t.checkSchema(ctx, true)
	return err
}

// modelColumns returns the columns of facts and counters as the migrations make them, by making an empty pair.
func (s *Store) modelColumns(ctx context.Context) (map[string][]tableColumn, error) {
	model := s.tables("model_")
	facts, counters := model.layout.LocalName("facts"), model.layout.LocalName("counters")
	if err := model.create(ctx, s.conn, facts, counters); err != nil {
		return nil, err
	}
	columns, err := model.columns(ctx, s.conn, facts, counters)
	return map[string][]tableColumn{"facts": columns[facts], "counters": columns[counters]}, errors.Join(err, model.drop(ctx, s.conn, facts, counters))
}

func (t Tables) checkSchema(ctx context.Context, restore bool) (faults []string, err error) {
	model, err := t.store.modelColumns(ctx)
	if err != nil {
		return nil, failure("check ClickHouse's tables", err)
	}
	err = t.store.onShards(ctx, func(conn clickhouse.Conn) error {
		have, err := t.columns(ctx, conn, append(t.names(), "fences")...)
		if err != nil {
			return err
		}
		found, alterations := t.compareSchema(have, model)
		if faults = append(faults, found...); !restore || len(found) == 0 {
			return nil
		}
		// The view goes too: it blocks changes to the columns that it reads, and may have lost its source.
		if err := t.drop(ctx, conn, t.view()); err != nil {
			return err
		}
		for _, alteration := range alterations {
			if err := conn.Exec(ctx, alteration); err != nil {
				return err
			}
		}
		return t.create(ctx, conn, append(t.names(), "fences")...)
	})
	slices.Sort(faults)
	return slices.Compact(faults), failure("check ClickHouse's tables", err)
}

func (t Tables) compareSchema(have, model map[string][]tableColumn) (faults, alterations []string) {
	for _, name := range append(t.names(), "fences") {
		if have[name] == nil {
			faults = append(faults, "the table "+name+" is missing")
		}
	}
	for table, want := range model {
		for _, name := range t.namesOf(table) {
			if have[name] == nil {
				continue
			}
			alter, place := "ALTER TABLE "+t.store.layout.Table(name), "FIRST"
			for _, w := range want {
				definition := identifier(w.Name) + " " + w.Type
				if at := slices.IndexFunc(have[name], func(h tableColumn) bool { return h.Name == w.Name }); at < 0 {
					faults = append(faults, fmt.Sprintf("the column %s.%s is missing", name, w.Name))
					alterations = append(alterations, alter+" ADD COLUMN IF NOT EXISTS "+definition+" "+place)
				} else if other := have[name][at].Type; other != w.Type {
					faults = append(faults, fmt.Sprintf("the column %s.%s is %s, not %s", name, w.Name, other, w.Type))
					alterations = append(alterations, alter+" MODIFY COLUMN "+definition)
				}
				place = "AFTER " + identifier(w.Name)
			}
		}
	}
	return faults, alterations
}
