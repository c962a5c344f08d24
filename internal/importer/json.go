package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxColumns bounds the distinct keys of a JSON file. PostgreSQL's own limit on a table is 1,600.
const maxColumns = 2_000

var lenient = []jsontext.Options{jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)}

// An objectReader takes JSON objects apart. The zero value is ready.
type objectReader struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
}

// members calls each with every name and its value as a cell: a string unquoted, null empty, anything else as JSON.
func (o *objectReader) members(object string, each func(name, cell string)) error {
	o.input.Reset()
	o.input.WriteString(object)
	d := &o.decoder
	d.Reset(&o.input, lenient...)
	if open, err := d.ReadToken(); err != nil || open.Kind() != '{' {
		return errors.New("is not a JSON object")
	}
	for d.PeekKind() != '}' {
		name, err := readCell(d)
		if err != nil {
			return err
		}
		cell, err := readCell(d)
		if err != nil {
			return err
		}
		each(name, cell)
	}
	if _, err := d.ReadToken(); err != nil || strings.Trim(object[d.InputOffset():], " \t\r\n,") != "" {
		return errors.New("has more text after its JSON object")
	}
	return nil
}

func readCell(d *jsontext.Decoder) (string, error) {
	value, err := d.ReadValue()
	switch {
	case err != nil:
		return "", fmt.Errorf("is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	case value.Kind() == 'n':
		return "", nil
	case value.Kind() == '"':
		text, _ := jsontext.AppendUnquote(make([]byte, 0, 64), value) // its only error is for text that it has repaired
		return string(text), nil
	default:
		return string(value), nil
	}
}

// A jsonTable has a column for each key that any object so far has had.
type jsonTable struct {
	// object returns the next object's number and text.
	object func() (int, string, error)
	unit   string
	names  []string
	index  map[string]int
	reader objectReader
}

func newJSONLines(l *lines) *jsonTable {
	return &jsonTable{unit: "line", index: map[string]int{}, object: func() (int, string, error) {
		for {
			if line, err := l.next(); err != nil || strings.TrimSpace(line) != "" {
				return l.number, line, err
			}
		}
	}}
}

func newJSONArray(text io.Reader) *jsonTable {
	limited := &io.LimitedReader{R: text, N: maxRowBytes}
	d, items := jsontext.NewDecoder(limited, lenient...), 0
	_, _ = d.ReadToken() // the caller saw the bracket
	return &jsonTable{unit: "item", index: map[string]int{}, object: func() (int, string, error) {
		if limited.N = maxRowBytes; d.PeekKind() == ']' {
			if _, err := d.ReadToken(); err != nil || d.PeekKind() != 0 {
				return 0, "", errors.New("more text follows the JSON array")
			}
			return 0, "", io.EOF
		}
		items++
		value, err := d.ReadValue()
		if err != nil {
			return 0, "", fmt.Errorf("item %d is not valid JSON, or is longer than %d MiB: %w", items, maxRowBytes>>20, err)
		}
		return items, string(value), nil
	}}
}

func (t *jsonTable) columns() []string { return t.names }

func (t *jsonTable) next() (row, error) {
	number, object, err := t.object()
	if err != nil {
		return row{}, err
	}
	r, full := row{number, make([]string, len(t.names))}, false
	err = t.reader.members(object, func(name, cell string) {
		if i, known := t.index[name]; known {
			r.cells[i] = cell
		} else if full = len(t.names) == maxColumns; !full {
			t.index[name] = len(t.names)
			t.names, r.cells = append(t.names, name), append(r.cells, cell)
		}
	})
	if full {
		err = fmt.Errorf("brings the file to more than %d different keys", maxColumns)
	}
	if err != nil {
		return row{}, fault(t.unit, number, err)
	}
	return r, nil
}
