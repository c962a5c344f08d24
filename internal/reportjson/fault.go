package reportjson

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A fault is a reason to reject a report. Its path grows as it travels out of nested values.
type fault struct {
	path    string
	message string
}

func (f *fault) Error() string { return f.message }

func faultf(format string, args ...any) *fault {
	return &fault{message: fmt.Sprintf(format, args...)}
}

// in puts the field, key or [index] that holds the fault in front of its path.
func (f *fault) in(step string) *fault {
	if f.path != "" && !strings.HasPrefix(f.path, "[") {
		step += "."
	}
	f.path = step + f.path
	return f
}

// inKey is in for a name that the sender chose, which may be of any length.
func (f *fault) inKey(name []byte) *fault {
	return f.in(fmt.Sprintf("%.64s", name))
}

func syntaxFault(err error) *fault {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return faultf("invalid JSON: it is cut short")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return faultf("invalid JSON at byte %d: %v", syntax.ByteOffset+1, syntax.Err)
	}
	return faultf("invalid JSON: %v", err)
}

func wrongKind(want string, got jsontext.Kind) *fault {
	names := map[jsontext.Kind]string{
		'n': "null", 't': "true", 'f': "false", '"': "a string", '0': "a number", '{': "an object", '[': "a list",
	}
	return faultf("must be %s, not %s", want, names[got])
}
