package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/callfold/callfold/internal/call"
)

// maxLineBytes lets a line be as large as a request: a provider's payload holds more than its reports.
const maxLineBytes = call.MaxBatchBytes

var errLineTooLong = fmt.Errorf("is longer than %d MiB; a line holds one payload", maxLineBytes>>20)

// errLayout ends the command, since every line of such a file would be named as bad.
var errLayout = errors.New("this is a JSON list or indented JSON, and a line must hold one whole payload; " +
	"convert it with `jq -c '.[]'` or `jq -c .`")

// spansLines reports whether a file's first line opens JSON that is not one payload a line.
func spansLines(first []byte) bool {
	return string(first) == "{" || string(first) == "[" || bytes.HasPrefix(first, []byte("[{"))
}

// A lineReader gives each line as soon as it is whole, and goes on past one that is too long,
// where a bufio.Scanner would stop.
type lineReader struct {
	in *bufio.Reader
	// number is that of the line last returned, from 1.
	number int
	line   []byte
}

func newLineReader(in io.Reader) *lineReader {
	return &lineReader{in: bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), 64<<10)}
}

// next returns the next line that is not blank, valid until the next call, or errLineTooLong, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	for {
		r.number++
		r.line = r.line[:0]
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var part []byte
			if part, err = r.in.ReadSlice('\n'); len(r.line) <= maxLineBytes {
				r.line = append(r.line, part...)
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if len(r.line) > maxLineBytes {
			return nil, errLineTooLong
		}
		if line := bytes.TrimSpace(r.line); len(line) > 0 {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}
