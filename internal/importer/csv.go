package importer

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// separators lists what can stand between cells.
const separators = ",;\t|"

// titleLines is how many lines can come before the header.
const titleLines = 50

// A csvTable splits lines into cells. encoding/csv would lose every row up to the next quote after one
// that is not closed, and would change a CRLF within exported text.
type csvTable struct {
	lines     *lines
	separator byte
	header    []string
	// crlf is set if lines end so. A CRLF within a cell is then the file's doing, not the text's.
	crlf bool
	// padded is set if a space follows each separator.
	padded bool
}

// openCSV finds the header and its separator: the line and separator that name the most fields.
func openCSV(l *lines, m *mapper) (*csvTable, error) {
	head, err := firstLines(l)
	if err != nil {
		return nil, err
	}
	t := &csvTable{lines: l}
	best, at := -1, 0
	for i, line := range head {
		for _, separator := range []byte(separators) {
			cells := splitLine(line, separator)
			// Where no line names a field, the widest is shown in the error.
			if score := 1000*m.recognized(cells) + min(len(cells), 999); score > best {
				best, at, t.separator, t.header = score, i, separator, cells
			}
		}
	}
	l.unread(head[at+1:])
	t.crlf = strings.HasSuffix(head[at], "\r")
	t.padded = len(t.header) > 1 && strings.HasPrefix(t.header[1], " ")
	for i := range t.header {
		t.header[i] = strings.TrimSpace(t.header[i])
	}
	for len(t.header) > 0 && t.header[len(t.header)-1] == "" {
		t.header = t.header[:len(t.header)-1]
	}
	return t, nil
}

func firstLines(l *lines) (head []string, err error) {
	for len(head) < titleLines {
		line, err := l.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		head = append(head, line)
	}
	return head, nil
}

// splitLine returns the cells of a line taken alone, or nil if its quotes do not pair up.
func splitLine(line string, separator byte) []string {
	cells, _ := (&csvTable{separator: separator}).split(line, func() (string, error) { return "", io.EOF })
	return cells
}

func (t *csvTable) columns() []string { return t.header }

func (t *csvTable) next() (row, error) {
	for {
		r, further, err := t.record()
		if err != nil {
			return r, err
		}
		for len(r.cells) > len(t.header) && strings.TrimSpace(r.cells[len(r.cells)-1]) == "" {
			r.cells = r.cells[:len(r.cells)-1]
		}
		switch {
		case t.decoration(r.cells):
		case len(r.cells) != len(t.header):
			t.lines.unread(further)
			return row{}, fault("line", r.line, fmt.Errorf("has %d cells, and the header has %d", len(r.cells), len(t.header)))
		default:
			return r, nil
		}
	}
}

// decoration reports whether a row is there for the eye: empty, a rule, a comment, a total or the header again.
func (t *csvTable) decoration(cells []string) bool {
	first := slices.IndexFunc(cells, func(cell string) bool { return strings.Trim(cell, " \t\u00a0-=_") != "" })
	if first < 0 {
		return true
	}
	word := strings.TrimSpace(cells[first])
	if len(word) <= len("grand total:") && slices.Contains([]string{"total", "totals", "grandtotal", "subtotal", "sum"}, plain(word)) {
		return slices.Contains(cells, "")
	}
	return (strings.HasPrefix(word, "#") && len(cells) < len(t.header)) || slices.Equal(cells, t.header)
}

var errQuote = errors.New("has a quote that is not closed where its cell ends")

// record returns the next row, and the lines that it took after its first.
func (t *csvTable) record() (r row, further []string, err error) {
	line, err := t.lines.next()
	if err != nil {
		return row{}, nil, err
	}
	r.line = t.lines.number
	size := len(line)
	r.cells, err = t.split(line, func() (string, error) {
		if size > maxRowBytes {
			return "", errQuote
		}
		line, err := t.lines.next()
		if err == nil {
			further, size = append(further, line), size+len(line)+1
		}
		return line, err
	})
	if errors.Is(err, errQuote) || errors.Is(err, io.EOF) {
		t.lines.unread(further)
		return row{}, nil, fault("line", r.line, errQuote)
	}
	return r, further, err
}

// split cuts a line into cells, and calls more while a quoted one goes on.
func (t *csvTable) split(line string, more func() (string, error)) (cells []string, err error) {
	cells = make([]string, 0, len(t.header))
	for {
		var cell string
		if quoted, ok := strings.CutPrefix(strings.TrimLeft(line, " "), `"`); ok {
			if cell, line, err = t.unquote(quoted, more); err != nil {
				return nil, err
			}
			if line = strings.TrimLeft(line, " \r"); line != "" && line[0] != t.separator {
				return nil, errQuote
			}
		} else if end := strings.IndexByte(line, t.separator); end >= 0 {
			cell, line = line[:end], line[end:]
		} else {
			cell, line = strings.TrimSuffix(line, "\r"), ""
		}
		if cells = append(cells, cell); line == "" {
			return cells, nil
		}
		if line = line[1:]; t.padded {
			line = strings.TrimPrefix(line, " ")
		}
	}
}

// unquote reads a cell from just after its opening quote.
func (t *csvTable) unquote(line string, more func() (string, error)) (cell, rest string, err error) {
	var b strings.Builder
	for {
		text, after, found := strings.Cut(line, `"`)
		switch {
		case !found:
			if t.crlf {
				text = strings.TrimSuffix(text, "\r")
			}
			b.WriteString(text)
			b.WriteByte('\n')
			if line, err = more(); err != nil {
				return "", "", err
			}
		case strings.HasPrefix(after, `"`):
			b.WriteString(line[:len(text)+1])
			line = after[1:]
		case b.Len() == 0:
			return text, after, nil
		default:
			b.WriteString(text)
			return b.String(), after, nil
		}
	}
}
