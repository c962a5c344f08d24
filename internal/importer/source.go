// Package importer loads finished calls from files and PostgreSQL tables, through the same fold as live
// reports and past Redis. It also compares a source with what is stored, and writes exports that it reads back.
package importer

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Options says how a source is read.
type Options struct {
	// Tenant takes every call. If it is empty, a call goes to the tenant that its row names, or to DefaultTenant.
	Tenant string
	// Format is csv, jsonl or asterisk. If it is empty, a file's extension or else its first character decides between the first two.
	Format string
	// Map names the column of a field, Set gives a field's value where a row has none, and Statuses
	// translates the source's words for statuses.
	Map, Set, Statuses map[string]string
	// Zone is that of times that state none. If it is nil, such a time stops the import.
	Zone *time.Location
	// DateOrder is dmy or mdy, and Decimal is point or comma. If empty, they are learned from the first rows.
	DateOrder, Decimal string
	// Encoding is that of a file with no byte-order mark. The default is UTF-8.
	Encoding string
}

// DefaultTenant takes the calls that name no tenant.
const DefaultTenant = "default"

// maxRowBytes is above the size of the largest call that callfold can hold, written out as JSON.
const maxRowBytes = 64 << 20

// A row holds a cell for each column, or for only the first ones. An empty cell has no value.
type row struct {
	line  int
	cells []string
}

// A table is a source's rows as text.
type table interface {
	// columns may grow as rows are read.
	columns() []string
	// next returns io.EOF after the last row. After a *BadRow it can go on.
	next() (row, error)
}

// A BadRow is a row that cannot be loaded. It does not stop the others.
type BadRow struct {
	// Place is such as "line 7".
	Place string
	Cause error
}

func (b *BadRow) Error() string { return b.Place + ": " + b.Cause.Error() }

// A doubt is a value that can be read in two ways. It stops the import, since the answer holds for the whole source.
type doubt struct{ error }

func doubtf(format string, args ...any) error { return doubt{fmt.Errorf(format, args...)} }

// fault names the row at which err arose, and makes it a *BadRow unless it is a doubt.
func fault(unit string, line int, err error) error {
	place := fmt.Sprintf("%s %d", unit, line)
	if _, ok := errors.AsType[doubt](err); ok {
		return fmt.Errorf("%s: %w", place, err)
	}
	return &BadRow{place, err}
}

// A Source yields calls. It is read once.
type Source struct {
	// Mapping says where each field comes from, and Unused lists the columns that are left out.
	Mapping, Unused []string
	// Read counts the calls that it has yielded so far.
	Read atomic.Int64

	opts Options
	// name tells this source from others when an import is resumed.
	name string
	// unit is what a row's number counts.
	unit string
	// next returns io.EOF after the last call. After a *BadRow it can go on.
	next  func() (*draft, error)
	close func()
}

// Close frees the source's connection, if it has one.
func (s *Source) Close() {
	if s.close != nil {
		s.close()
	}
}

var formatByExtension = map[string]string{".csv": "csv", ".tsv": "csv", ".json": "jsonl", ".jsonl": "jsonl", ".ndjson": "jsonl"}

// OpenFile reads the start of a file, and fails if it cannot tell how to read the rest.
func OpenFile(name string, r io.Reader, opts Options) (*Source, error) {
	var decoder transform.Transformer = transform.Nop
	if opts.Encoding != "" {
		encoding, err := htmlindex.Get(opts.Encoding)
		if err != nil {
			return nil, fmt.Errorf("--encoding %q is unknown; use a name such as utf-8 or windows-1252", opts.Encoding)
		}
		decoder = encoding.NewDecoder()
	}
	text := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(decoder)), 256<<10)
	start, err := text.Peek(64 << 10)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	start = bytes.TrimSpace(start)
	switch {
	case len(start) == 0:
		return nil, errors.New("the file is empty")
	case bytes.HasPrefix(start, []byte("PK\x03\x04")) || bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return nil, errors.New("the file is a workbook or an archive; save it as CSV, or unpack it")
	}
	s := &Source{opts: opts, name: name, unit: "line"}
	m, err := newMapper(&s.opts)
	if err != nil {
		return nil, err
	}
	switch format := cmp.Or(opts.Format, formatByExtension[strings.ToLower(filepath.Ext(name))]); {
	case format == "asterisk":
		return s, s.readAsterisk(newLines(text, start), m)
	case format == "csv" || (format == "" && start[0] != '{' && start[0] != '['):
		t, err := openCSV(newLines(text, start), m)
		if err != nil {
			return nil, err
		}
		m.typed, m.numbers.pointless = true, t.separator == ';'
		return s, s.read(t, m)
	case start[0] == '[':
		s.unit = "item"
		return s, s.read(newJSONArray(text), m)
	default:
		return s, s.read(newJSONLines(newLines(text, start)), m)
	}
}

// The rows that are read before any is loaded, to learn how dates and numbers are spelled.
const (
	sampleRows  = 10_000
	sampleBytes = 16 << 20
)

// A sampled table has had its first rows read ahead.
type sampled struct {
	table
	rows []row
	errs []error
}

func sample(t table) *sampled {
	s := &sampled{table: t}
	for size := 0; len(s.rows) < sampleRows && size < sampleBytes; {
		r, err := t.next()
		s.rows, s.errs = append(s.rows, r), append(s.errs, err)
		if _, bad := errors.AsType[*BadRow](err); err != nil && !bad {
			break
		}
		for _, cell := range r.cells {
			size += len(cell) + 16
		}
	}
	return s
}

func (s *sampled) next() (row, error) {
	if len(s.rows) == 0 {
		return s.table.next()
	}
	r, err := s.rows[0], s.errs[0]
	s.rows[0] = row{}
	s.rows, s.errs = s.rows[1:], s.errs[1:]
	return r, err
}

// read makes each row of t a call.
func (s *Source) read(t table, m *mapper) error {
	rows := sample(t)
	if err := m.bind(t.columns()); err != nil {
		if len(t.columns()) == 0 && !errors.Is(rows.errs[0], io.EOF) {
			return rows.errs[0]
		}
		return err
	}
	s.Mapping, s.Unused = m.describe()
	for _, r := range rows.rows {
		m.learn(r)
	}
	// A doubt among the first rows is raised before anything is written.
	for _, r := range rows.rows {
		if _, err := m.draft(r); errors.As(err, new(doubt)) {
			return fault(s.unit, r.line, err)
		}
	}
	s.next = func() (*draft, error) {
		r, err := rows.next()
		if err != nil {
			return nil, err
		}
		if len(t.columns()) > len(m.columns) {
			if err := m.bind(t.columns()); err != nil {
				return nil, err
			}
		}
		d, err := m.draft(r)
		if err != nil {
			return nil, fault(s.unit, r.line, err)
		}
		return d, nil
	}
	return nil
}
