package mviews

import (
	"io/fs"
	"path"
	"strings"
	"testing"
)

func TestTheURLChoosesTheLayout(t *testing.T) {
	s, err := Open("clickhouse://127.0.0.1:1/calls?cluster=Main&replicated=true&max_threads=2")
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if want := (layout{Database: "calls", Cluster: "Main", Replicated: true}); s.layout != want || len(s.options.Settings) != 1 {
		t.Errorf("the layout is %+v and the settings are %v", s.layout, s.options.Settings)
	}
	for address, cause := range map[string]string{
		"clickhouse://127.0.0.1:1/calls?replicated=maybe": "true or false",
		"http://127.0.0.1:1/calls?cluster=main":           "native protocol",
	} {
		if _, err := Open(address); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

// The local engine cannot run replicated tables, but it parses their DDL and knows their engines and settings.
func TestReplicatedDDLParsesAndLeavesNoTableUnreplicated(t *testing.T) {
	s := newStore(t)
	files, err := fs.Glob(sqlFiles, "sql/migrations/*.sql")
	if err != nil {
		t.Fatal(err)
	}
	l := layout{Database: "calls", Cluster: "main", Replicated: true}
	ddl := render("create migrations", l) + ";\n"
	for _, file := range files {
		ddl += render(path.Base(file), l)
	}
	for statement := range strings.SplitSeq(strings.TrimSpace(ddl), ";\n") {
		parsed := scalar(t, s, "SELECT formatQuerySingleLine("+textLiteral(statement)+")")
		if _, engine, ok := strings.Cut(parsed, " ENGINE = "); ok && !strings.HasPrefix(engine, "Distributed(") {
			engine = strings.FieldsFunc(engine, func(r rune) bool { return r == '(' || r == ' ' })[0]
			if scalar(t, s, "SELECT count() FROM system.table_engines WHERE supports_replication AND name = "+textLiteral(engine)) != "1" {
				t.Errorf("%s is no replicated engine, in: %.80s", engine, parsed)
			}
		}
	}
	for setting := range strings.SplitSeq(l.Deduplication(), ", ") {
		name, _, _ := strings.Cut(setting, " ")
		if scalar(t, s, "SELECT count() FROM system.merge_tree_settings WHERE NOT is_obsolete AND name = "+textLiteral(name)) != "1" {
			t.Errorf("there is no setting %s", name)
		}
	}
}
