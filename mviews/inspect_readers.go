package mviews

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const inspectDenied = 497

// readerCaps are the settings that keep one reader from hurting the others, each with a value to suggest.
var readerCaps = []struct {
	setting string
	value   int64
}{{"max_memory_usage", 1 << 30}, {"max_execution_time", 60}, {"max_concurrent_queries_for_user", 8}}

// A LooseReader is a user who can read the database, cannot write to it, and is not held to limits.
type LooseReader struct {
	Name string
	// Unset names the limits that it lacks, and Liftable those that it can remove by itself.
	Unset, Liftable []string
	// Fix sets them. It is SQL, or if InXML the elements to put in the user's profile.
	Fix   string
	InXML bool
}

// An accessEntity is a user, a role or a settings profile: one of the three names is set.
type accessEntity struct{ user, role, profile string }

// A profileElement sets or constrains one setting, or else takes in another profile.
type profileElement struct{ inherit, setting, value, min, max, writability string }

// accessReport is what ClickHouse's system tables say of who may do what.
type accessReport struct {
	grants, roles map[accessEntity][]string
	elements      map[accessEntity][]profileElement
	profiles      []profileScope
}

type profileScope struct {
	name       string
	all        bool
	to, except []string
}

// LooseReaders judges users by what ClickHouse reports of them, whoever made them. If callfold's own
// user may not ask, it returns only the statement that would allow that.
func (s *Store) LooseReaders(ctx context.Context) (loose []LooseReader, grant string, err error) {
	report, users, err := s.readAccessReport(ctx)
	if code(err) == inspectDenied {
		user := identifier(cmp.Or(s.options.Auth.Username, "default"))
		grant = "GRANT SHOW ACCESS ON *.* TO " + user + ";"
		for _, table := range []string{"users", "grants", "role_grants", "settings_profiles", "settings_profile_elements"} {
			grant += "\nGRANT SELECT ON system." + table + " TO " + user + ";"
		}
		return nil, grant, nil
	} else if err != nil {
		return nil, "", failure("read users and their profiles", err)
	}
	for _, user := range users {
		if holders := report.holders(user.Name); report.onlyReads(holders) && user.judge(report.settings(holders)) {
			loose = append(loose, user)
		}
	}
	return loose, "", nil
}

func (s *Store) readAccessReport(ctx context.Context) (*accessReport, []LooseReader, error) {
	r := &accessReport{grants: map[accessEntity][]string{}, roles: map[accessEntity][]string{}, elements: map[accessEntity][]profileElement{}}
	var (
		users   []LooseReader
		user    LooseReader
		holder  accessEntity
		owner   accessEntity
		granted string
		scope   profileScope
		e       profileElement
	)
	for _, read := range []struct {
		query string
		into  []any
		keep  func()
	}{
		{"inspect users", []any{&user.Name, &user.InXML}, func() { users = append(users, user) }},
		{"inspect grants", []any{&holder.user, &holder.role, &granted}, func() { r.grants[holder] = append(r.grants[holder], granted) }},
		{"inspect roles", []any{&holder.user, &holder.role, &granted}, func() { r.roles[holder] = append(r.roles[holder], granted) }},
		{"inspect profiles", []any{&scope.name, &scope.all, &scope.to, &scope.except}, func() {
			r.profiles, scope = append(r.profiles, scope), profileScope{}
		}},
		{
			"inspect settings", []any{&owner.user, &owner.role, &owner.profile, &e.inherit, &e.setting, &e.value, &e.min, &e.max, &e.writability},
			func() { r.elements[owner] = append(r.elements[owner], e) },
		},
	} {
		if err := s.inspectRows(ctx, read.query, read.into, read.keep); err != nil {
			return nil, nil, err
		}
	}
	return r, users, nil
}

func (s *Store) inspectRows(ctx context.Context, query string, into []any, keep func()) error {
	rows, err := s.conn.Query(ctx, render(query, s.layout))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		keep()
	}
	return rows.Err()
}

// holders returns a user's roles and then the user, which is the order in which their settings apply.
func (r *accessReport) holders(user string) []accessEntity {
	found := []accessEntity{{user: user}}
	for i := 0; i < len(found); i++ {
		for _, name := range r.roles[found[i]] {
			if role := (accessEntity{role: name}); !slices.Contains(found, role) {
				found = append(found, role)
			}
		}
	}
	slices.Reverse(found)
	return found
}

func (r *accessReport) onlyReads(holders []accessEntity) bool {
	var granted []string
	for _, holder := range holders {
		granted = append(granted, r.grants[holder]...)
	}
	return slices.Contains(granted, "SELECT") && !slices.Contains(granted, "INSERT") && !slices.Contains(granted, "ALL")
}

// settings returns the value and constraints that a user ends up with for each setting.
func (r *accessReport) settings(holders []accessEntity) map[string]profileElement {
	settings := map[string]profileElement{}
	var apply func(path ...accessEntity)
	apply = func(path ...accessEntity) {
		for _, e := range r.elements[path[0]] {
			if parent := (accessEntity{profile: e.inherit}); e.inherit != "" && !slices.Contains(path, parent) {
				apply(slices.Concat([]accessEntity{parent}, path)...)
			}
			was := settings[e.setting]
			settings[e.setting] = profileElement{
				value: cmp.Or(e.value, was.value), min: cmp.Or(e.min, was.min), max: cmp.Or(e.max, was.max),
				writability: cmp.Or(e.writability, was.writability),
			}
		}
	}
	named := func(names []string) bool {
		return slices.ContainsFunc(holders, func(h accessEntity) bool { return slices.Contains(names, h.user+h.role) })
	}
	apply(accessEntity{profile: "default"})
	for _, p := range r.profiles {
		if (p.all || named(p.to)) && !named(p.except) {
			apply(accessEntity{profile: p.name})
		}
	}
	for _, holder := range holders {
		apply(holder)
	}
	return settings
}

// judge fills in what is wrong with the reader's settings, and reports whether anything is.
func (l *LooseReader) judge(settings map[string]profileElement) bool {
	positive := func(number string) bool {
		n, _ := strconv.ParseFloat(number, 64)
		return n > 0
	}
	var sql, values, constraints []string
	for _, limit := range readerCaps {
		e := settings[limit.setting]
		frozen := e.writability == "CONST" || settings["readonly"].value == "1" && e.writability != "CHANGEABLE_IN_READONLY"
		value := e.value
		switch {
		case !positive(e.value):
			l.Unset, value = append(l.Unset, limit.setting), strconv.FormatInt(limit.value, 10)
		// 0 means no limit, so a maximum alone holds nobody.
		case !frozen && (!positive(e.min) || !positive(e.max)):
			l.Liftable = append(l.Liftable, limit.setting)
		default:
			continue
		}
		sql = append(sql, limit.setting+" = "+value+" CONST")
		values = append(values, fmt.Sprintf("<%s>%s</%[1]s>", limit.setting, value))
		constraints = append(constraints, fmt.Sprintf("<%s><const/></%[1]s>", limit.setting))
	}
	l.Fix = "ALTER USER " + identifier(l.Name) + " MODIFY SETTINGS " + strings.Join(sql, ", ") + ";"
	if l.InXML {
		l.Fix = strings.Join(values, "\n") + "\n<constraints>\n  " + strings.Join(constraints, "\n  ") + "\n</constraints>"
	}
	return sql != nil
}
