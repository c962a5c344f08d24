package mviews

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

const unknownTable = 60

// countingTables are what a shipment passes through, in the order in which they can be dropped.
var countingTables = []string{"count_facts", "facts", "counters"}

type tableColumn struct {
	Name string `ch:"name"`
	Type string `ch:"type"`
	Key  bool   `ch:"key"`
}

// columns returns none for a table that does not exist.
func (t Tables) columns(ctx context.Context, conn clickhouse.Conn, table string) (columns []tableColumn, err error) {
	err = conn.Select(ctx, &columns, "SELECT name, type, toBool(is_in_sorting_key) AS key FROM system.columns WHERE database = ? AND table = ? ORDER BY position",
		t.layout.Database, table)
	return columns, err
}

// names lists the counting tables as each shard has them.
func (t Tables) names() (names []string) {
	for _, name := range countingTables {
		names = append(names, t.layout.Prefix+name)
		if name != "count_facts" {
			names = append(names, t.layout.LocalName(name))
		}
	}
	return slices.Compact(names)
}

// create runs those statements of the migrations that define the counting tables. A repeat is harmless.
func (t Tables) create(ctx context.Context, conn clickhouse.Conn) error {
	files, err := fs.Glob(sqlFiles, "sql/migrations/*.sql")
	if err != nil {
		return err
	}
	for _, file := range files {
		for statement := range strings.SplitSeq(strings.TrimSpace(render(path.Base(file), t.layout)), ";\n") {
			_, subject, _ := strings.Cut(statement, identifier(t.layout.Database)+".")
			if slices.ContainsFunc(t.names(), func(name string) bool { return strings.HasPrefix(subject, identifier(name)) }) {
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

// checkSchema holds the tables against an empty set that it makes from the migrations.
func (t Tables) checkSchema(ctx context.Context, restore bool) (faults []string, err error) {
	model := t.store.tables("model_")
	err = t.store.onShards(ctx, func(conn clickhouse.Conn) error {
		if err := model.create(ctx, conn); err != nil {
			return err
		}
		found, alterations, err := t.compareSchema(ctx, conn, model)
		if err != nil {
			return err
		}
		if faults = append(faults, found...); restore && len(found) > 0 {
			// The view goes too: it blocks changes to the columns that it reads, and may have lost its source.
			if err := t.drop(ctx, conn, t.layout.Prefix+"count_facts"); err != nil {
				return err
			}
			for _, alteration := range alterations {
				if err := conn.Exec(ctx, alteration); err != nil {
					return err
				}
			}
			if err := t.create(ctx, conn); err != nil {
				return err
			}
		}
		return model.drop(ctx, conn, model.names()...)
	})
	slices.Sort(faults)
	return slices.Compact(faults), failure("check ClickHouse's tables", err)
}

func (t Tables) compareSchema(ctx context.Context, conn clickhouse.Conn, model Tables) (faults, alterations []string, err error) {
	for i, name := range t.names() {
		have, err := t.columns(ctx, conn, name)
		if err != nil {
			return nil, nil, err
		}
		want, err := t.columns(ctx, conn, model.names()[i])
		if err != nil {
			return nil, nil, err
		}
		if len(have) == 0 {
			faults = append(faults, "the table "+name+" is missing")
			continue
		} else if strings.HasSuffix(name, "count_facts") {
			continue
		}
		alter, place := "ALTER TABLE "+t.store.layout.Table(name), "FIRST"
		for _, w := range want {
			definition := identifier(w.Name) + " " + w.Type
			if at := slices.IndexFunc(have, func(h tableColumn) bool { return h.Name == w.Name }); at < 0 {
				faults = append(faults, fmt.Sprintf("the column %s.%s is missing", name, w.Name))
				alterations = append(alterations, alter+" ADD COLUMN IF NOT EXISTS "+definition+" "+place)
			} else if have[at].Type != w.Type {
				faults = append(faults, fmt.Sprintf("the column %s.%s is %s, not %s", name, w.Name, have[at].Type, w.Type))
				alterations = append(alterations, alter+" MODIFY COLUMN "+definition)
			}
			place = "AFTER " + identifier(w.Name)
		}
	}
	return faults, alterations, nil
}
