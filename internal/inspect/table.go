package inspect

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

//go:embed sql/table.sql
var describeTable string

// A table is the user's own table of calls. Its names are quoted as SQL needs them.
type table struct {
	name string
	// members holds the table and its partitions.
	members map[string]bool
	// columns gives each column's place in a row. The rest are such places; config is -1 if there is none.
	columns        map[string]int
	key            []int
	status, config int
}

func findTable(ctx context.Context, conn *pgx.Conn, opts *EstimateOptions) (*table, error) {
	t := &table{members: map[string]bool{}, columns: map[string]int{}}
	var logged bool
	var members, names, quoted, key []string
	var walLevel string
	err := conn.QueryRow(ctx, describeTable, pgx.QueryExecModeExec, opts.Table).Scan(&t.name, &logged, &members, &names, &quoted, &key, &walLevel)
	switch {
	case err != nil:
		return nil, fmt.Errorf("finding the table: %w", err)
	case !logged:
		return nil, fmt.Errorf("%s sends no changes, as views and unlogged tables do not; name the table that is replicated", t.name)
	case walLevel != "logical":
		return nil, fmt.Errorf("wal_level is %s, and watching a table needs logical; without it, `callfold loadtest cdc` can model your traffic", walLevel)
	}
	for _, name := range members {
		t.members[name] = true
	}
	for i, name := range quoted {
		t.columns[name] = i
	}
	missing := func(what, flag string) error {
		return fmt.Errorf("%s has no %s; name one of %q with %s", t.name, what, names, flag)
	}
	if t.status = slices.Index(names, opts.StatusColumn); t.status < 0 {
		return nil, missing("column "+opts.StatusColumn, "--status-column")
	}
	if t.config = slices.Index(names, cmp.Or(opts.ConfigColumn, "agent_config")); t.config < 0 && opts.ConfigColumn != "" {
		return nil, missing("column "+opts.ConfigColumn, "--config-column")
	}
	for _, name := range key {
		t.key = append(t.key, slices.Index(quoted, name))
	}
	if opts.IDColumn != "" {
		if t.key = []int{slices.Index(names, opts.IDColumn)}; t.key[0] < 0 {
			return nil, missing("column "+opts.IDColumn, "--id-column")
		}
	} else if t.key == nil || slices.Contains(t.key, -1) {
		return nil, missing("primary key to tell its calls apart", "--id-column")
	}
	return t, nil
}
