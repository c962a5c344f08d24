package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/unicode/norm"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/spreadsheet"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// A mapper turns rows into drafts.
type mapper struct {
	opts     *Options
	times    calendar
	numbers  notation
	statuses vocabulary[pb.Status]
	objects  objectReader
	// typed is set for text that a person or a spreadsheet may have had a hand in.
	typed bool

	// chosen holds the column that --map gives each field, and constants what --set does.
	chosen, constants map[string]string
	columns           []string
	bindings          []binding
	// exported is set if the columns are those of callfold's own export, whose text is exact.
	exported bool
	// tenant is the first that a row named.
	tenant string
}

// A binding says where a field's value is.
type binding struct {
	field
	// The cells of columns are joined with a space, and path then leads into the JSON that they hold.
	columns  []int
	path     []string
	constant string
}

func newMapper(opts *Options) (*mapper, error) {
	m := &mapper{
		opts: opts, statuses: maps.Clone(statuses), chosen: map[string]string{}, constants: map[string]string{},
		times:   calendar{zone: opts.Zone, dayFirst: opts.DateOrder == "dmy", monthFirst: opts.DateOrder == "mdy", stated: opts.DateOrder != ""},
		numbers: notation{mark: map[string]byte{"point": '.', "comma": ','}[opts.Decimal]},
	}
	if opts.Tenant != "" {
		if err := call.CheckID("--tenant", opts.Tenant); err != nil {
			return nil, err
		}
	}
	for word, name := range opts.Statuses {
		if m.statuses[plain(word)] = statuses[plain(name)]; statuses[plain(name)] == 0 {
			return nil, fmt.Errorf("--status: there is no status %q; use one such as COMPLETED, NO_ANSWER, BUSY, CANCELED, FAILED or IN_PROGRESS", name)
		}
	}
	for _, flag := range []struct{ given, into map[string]string }{{opts.Map, m.chosen}, {opts.Set, m.constants}} {
		for name, value := range flag.given {
			f, ok := fieldNamed(name)
			if !ok {
				return nil, fmt.Errorf("there is no field %q; --map and --set take %s, labels.KEY, numbers.KEY or costs.KEY", name, fieldNames())
			}
			flag.into[f.name] = value
		}
	}
	return m, nil
}

func fieldNames() string {
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	return strings.Join(names, ", ")
}

// candidates lists the names under which a field's column is looked for.
func (m *mapper) candidates(f field) []string {
	if column, ok := m.chosen[f.name]; ok {
		return []string{column}
	}
	return append([]string{f.name}, strings.Fields(aliases[f.name])...)
}

// recognized counts the fields that a header names.
func (m *mapper) recognized(header []string) (n int) {
	if len(header) > maxColumns {
		return 0
	}
	names := map[string]bool{}
	for _, cell := range header {
		if len(cell) <= call.MaxIDBytes {
			names[plain(cell)] = true
		}
	}
	delete(names, "")
	for _, f := range fields {
		if slices.ContainsFunc(m.candidates(f), func(name string) bool { return names[plain(name)] }) {
			n++
		}
	}
	return n
}

// locate finds a column by its name, a path into one such as usage.cost, or two joined as in Date+Time.
func (m *mapper) locate(name string) (columns []int, path []string) {
	find := func(name string) int {
		if i := slices.Index(m.columns, name); i >= 0 {
			return i
		}
		want := plain(name)
		return slices.IndexFunc(m.columns, func(column string) bool { return want != "" && plain(column) == want })
	}
	if i := find(name); i >= 0 {
		return []int{i}, nil
	}
	if first, second, ok := strings.Cut(name, "+"); ok && find(first) >= 0 && find(second) >= 0 {
		return []int{find(first), find(second)}, nil
	}
	if steps := strings.Split(name, "."); find(steps[0]) >= 0 {
		return []int{find(steps[0])}, steps[1:]
	}
	return nil, nil
}

// bind finds each field's column. A column that --map names is not also taken for the field that it is named like.
func (m *mapper) bind(columns []string) error {
	m.columns, m.bindings = columns, nil
	all := slices.Clone(fields)
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(m.chosen)), slices.Sorted(maps.Keys(m.constants)), columns) {
		if f, ok := fieldNamed(name); ok && !slices.ContainsFunc(all, func(other field) bool { return other.name == f.name }) {
			all = append(all, f)
		}
	}
	claimed := map[int]bool{}
	for name, column := range m.chosen {
		found, path := m.locate(column)
		if found == nil && column != "" {
			return fmt.Errorf("--map %s=%s: there is no such column among %s", name, column, m.listColumns())
		} else if len(found) == 1 && path == nil {
			claimed[found[0]] = true
		}
	}
	bound := map[string]bool{}
	for _, f := range all {
		b := binding{field: f, constant: m.constants[f.name]}
		_, chosen := m.chosen[f.name]
		for _, name := range m.candidates(f) {
			if found, path := m.locate(name); name != "" && found != nil && (chosen || path == nil && !claimed[found[0]]) {
				b.columns, b.path = found, path
				break
			}
		}
		if b.columns != nil || b.constant != "" {
			m.bindings, bound[f.name] = append(m.bindings, b), true
		}
	}
	m.exported = bound["timeline"]
	switch {
	case !bound["call_id"]:
		return fmt.Errorf("no column holds the call's id; name one with --map call_id=COLUMN, or pass --format asterisk for a Master.csv. The columns are %s", m.listColumns())
	case !bound["status"]:
		return fmt.Errorf("no column holds the call's status; name one with --map status=COLUMN, or give all calls one with --set status=COMPLETED. The columns are %s", m.listColumns())
	case !slices.ContainsFunc(m.bindings, func(b binding) bool { return b.kind == kindTime }) && !m.exported:
		return fmt.Errorf("no column holds the call's time; name one with --map started_at=COLUMN. The columns are %s", m.listColumns())
	}
	return nil
}

func (m *mapper) listColumns() string {
	return fmt.Sprintf("%.40q", m.columns[:min(len(m.columns), 60)])
}

// describe returns each binding as --map would spell it, and the columns that none uses.
func (m *mapper) describe() (mapping, unused []string) {
	used := map[int]bool{}
	for _, b := range m.bindings {
		var names []string
		for _, i := range b.columns {
			names, used[i] = append(names, m.columns[i]), true
		}
		if names != nil {
			mapping = append(mapping, b.name+"="+strings.Join(append([]string{strings.Join(names, "+")}, b.path...), "."))
		}
	}
	for i, name := range m.columns {
		if !used[i] && name != "" && (!m.exported || !slices.Contains(derivedColumns, name)) {
			unused = append(unused, name)
		}
	}
	return mapping, unused
}

// What databases and spreadsheets write for no value. In free text only the first two are taken so.
var nullWords = []string{"NULL", `\N`, "null", "-", "N/A", "n/a", "NA", "#N/A", "NaN", "nan", "None", "NaT", "0000-00-00 00:00:00"}

// value returns a field's cell, cleaned of what saving it has added.
func (m *mapper) value(b *binding, r row) (cell string) {
	for _, i := range b.columns {
		if i < len(r.cells) && cell == "" {
			cell = r.cells[i]
		} else if i < len(r.cells) {
			cell += " " + r.cells[i]
		}
	}
	for _, step := range b.path {
		object := cell
		cell = ""
		_ = m.objects.members(object, func(name, value string) { // what is no object has no such member
			if name == step {
				cell = value
			}
		})
	}
	if m.typed {
		cell = spreadsheet.Unguard(cell)
	}
	switch {
	case b.kind >= kindWord:
		if cell = strings.TrimSpace(norm.NFKC.String(cell)); slices.Contains(nullWords, cell) {
			cell = ""
		}
	case m.typed && !m.exported:
		if cell = strings.TrimSpace(cell); slices.Contains(nullWords[:2], cell) {
			cell = ""
		}
	}
	return cmp.Or(cell, b.constant)
}

// learn notes how a row spells dates and numbers.
func (m *mapper) learn(r row) {
	for i := range m.bindings {
		switch b := &m.bindings[i]; b.kind {
		case kindTime:
			m.times.learn(m.value(b, r))
		case kindNumber:
			m.numbers.learn(m.value(b, r))
		}
	}
}

func (m *mapper) draft(r row) (*draft, error) {
	d := &draft{line: r.line, sum: checksum(0, r), fields: new(pb.Report)}
	for i := range m.bindings {
		b := &m.bindings[i]
		cell := m.value(b, r)
		if cell == "" {
			continue
		}
		if m.typed && b.kind < kindProse && m.opts.Encoding == "" && !utf8.ValidString(cell) {
			return nil, doubtf("%s: %.64q is not UTF-8; name the file's encoding, such as --encoding windows-1252, or pass --encoding utf-8 to replace the bad bytes", b.name, cell)
		}
		var err error
		if m.typed && b.kind == kindDigits {
			err = checkDigits(cell)
		}
		if err == nil {
			err = b.set(m, d, cell)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.name, err)
		}
	}
	if !m.exported {
		d.fields.From, d.fields.To = phoneAsText(d.fields.From), phoneAsText(d.fields.To)
	}
	// One tenant must never be given another's calls by an oversight.
	if m.tenant = cmp.Or(m.tenant, d.tenant); m.opts.Tenant != "" && d.tenant != "" && d.tenant != m.tenant {
		return nil, doubtf("the rows name several tenants, %.64q and %.64q; leave out --tenant to keep them apart, or add --map tenant= to merge them", m.tenant, d.tenant)
	}
	return d, nil
}

// checksum adds a row's text to a sum.
func checksum(sum uint64, r row) uint64 {
	var h xxhash.Digest
	h.ResetWithSeed(sum)
	for _, cell := range r.cells {
		_, _ = h.WriteString(cell)
		_, _ = h.WriteString("\x00")
	}
	return h.Sum64()
}

func (m *mapper) status(word string) (pb.Status, error) {
	status, ok := m.statuses[plain(word)]
	if !ok {
		return 0, fmt.Errorf("%.64q is not a known status; say what it means with a flag such as --status %.64q", word, word+"=COMPLETED")
	}
	return status, nil
}
