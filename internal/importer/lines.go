package importer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

// lines reads numbered lines, and can take some back.
type lines struct {
	text *bufio.Reader
	// end is the byte that ends a line.
	end    byte
	number int
	back   []string
}

// newLines is given the start of the text, since a spreadsheet on a Mac ends lines with a bare CR.
func newLines(text *bufio.Reader, start []byte) *lines {
	l := &lines{text: text, end: '\n'}
	if bytes.Count(start, []byte{'\r'}) > 2*bytes.Count(start, []byte{'\n'}) {
		l.end = '\r'
	}
	return l
}

// next returns a line without its last byte, which leaves the CR of a CRLF.
func (l *lines) next() (string, error) {
	if len(l.back) > 0 {
		line := l.back[0]
		l.back = l.back[1:]
		l.number++
		return line, nil
	}
	var long []byte
	for {
		part, err := l.text.ReadSlice(l.end)
		switch {
		case len(long) > maxRowBytes:
			return "", fmt.Errorf("line %d is longer than %d MiB", l.number+1, maxRowBytes>>20)
		case errors.Is(err, bufio.ErrBufferFull):
			long = append(long, part...)
		case err == nil || (errors.Is(err, io.EOF) && len(long)+len(part) > 0):
			l.number++
			return string(long) + string(bytes.TrimSuffix(part, []byte{l.end})), nil
		default:
			return "", err
		}
	}
}

// unread takes back the lines that were read last.
func (l *lines) unread(taken []string) {
	l.back, l.number = slices.Concat(taken, l.back), l.number-len(taken)
}
