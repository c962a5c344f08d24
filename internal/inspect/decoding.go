package inspect

import (
	"errors"
	"strings"
)

// test_decoding writes a line for each change and one for each commit:
//
//	table public.calls: UPDATE: old-key: id[integer]:1 new-tuple: id[integer]:2 note[text]:'it''s' body[text]:unchanged-toast-datum
//	COMMIT (at 2026-11-05 08:00:00.25+00)
const (
	commitPrefix = "COMMIT (at "
	commitLayout = commitPrefix + "2006-01-02 15:04:05.999999-07)"
)

// The parts of a pgoutput message, in bytes.
const (
	messageHead = 1 + 4 // its kind and its table
	tupleHead   = 1 + 2 // its kind and its number of columns
	valueHead   = 4     // the length of a value, after the byte that every column has
)

var errUnreadable = errors.New("test_decoding wrote a change in a form that callfold does not know")

// A cell is one column of a changed row.
type cell struct {
	// text is the value as it was written, less its outer quotes, and size its length in pgoutput's text format.
	text string
	size int
	// unchanged is set for a large value that an update left alone, and so did not send.
	null, unchanged bool
}

// bytes is what the value adds to a pgoutput message.
func (c cell) bytes() int {
	if c.null || c.unchanged {
		return 0
	}
	return valueHead + c.size
}

// A rowChange is an insert, update or delete.
type rowChange struct {
	verb string
	// row has a cell for each of the table's columns. For a delete it is the old identity.
	row []cell
	// bytes is the size of the message that pgoutput would send.
	bytes int
	// hole is set if a large value is in neither the old row nor the new.
	hole bool
}

// cutName splits s at the first sep that is outside double quotes.
func cutName(s, sep string) (name, rest string, found bool) {
	quoted := false
	for i := range len(s) {
		if s[i] == '"' {
			quoted = !quoted
		} else if !quoted && strings.HasPrefix(s[i:], sep) {
			return s[:i], s[i+len(sep):], true
		}
	}
	return "", "", false
}

// parseChange returns nil for a line that is not a change to one of the table's rows.
func (t *table) parseChange(line string) (*rowChange, error) {
	line, isChange := strings.CutPrefix(line, "table ")
	if !isChange {
		return nil, nil
	}
	name, line, _ := cutName(line, ": ")
	verb, line, _ := strings.Cut(line, ":")
	if !t.members[name] || verb == "TRUNCATE" {
		return nil, nil
	}
	c := &rowChange{verb: verb, bytes: messageHead}
	var old []cell
	beginTuple := func() {
		old, c.row = c.row, make([]cell, len(t.columns))
		for i := range c.row {
			c.row[i].null = true // an old row is written without its nulls
		}
		c.bytes += tupleHead + len(t.columns)
	}
	beginTuple()
	for line = strings.TrimPrefix(line, " old-key:"); line != "" && line != " (no-tuple-data)"; {
		if rest, ok := strings.CutPrefix(line, " new-tuple:"); ok {
			beginTuple()
			line = rest
			continue
		}
		column, rest, named := cutName(line[1:], "[")
		_, rest, typed := cutName(rest, "]:")
		value, rest, valued := cutValue(rest)
		if !named || !typed || !valued {
			return nil, errUnreadable
		}
		if i, published := t.columns[column]; published {
			c.row[i] = value
			c.bytes += value.bytes()
			c.hole = c.hole || value.unchanged && (old == nil || old[i].null)
		}
		line = rest
	}
	return c, nil
}

func cutValue(s string) (c cell, rest string, ok bool) {
	if strings.HasPrefix(s, "B'") { // a bit string
		s = s[1:]
	}
	if !strings.HasPrefix(s, "'") {
		word, _, _ := strings.Cut(s, " ")
		c = cell{text: word, size: len(word), null: word == "null", unchanged: word == "unchanged-toast-datum"}
		if word == "true" || word == "false" {
			c.size = len("t")
		}
		return c, s[len(word):], word != ""
	}
	for end, doubled := 1, 0; ; end, doubled = end+2, doubled+1 {
		next := strings.IndexByte(s[end:], '\'')
		if next < 0 {
			return cell{}, "", false
		}
		if end += next; !strings.HasPrefix(s[end:], "''") {
			return cell{text: s[1:end], size: end - 1 - doubled}, s[end+1:], true
		}
	}
}
