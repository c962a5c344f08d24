package providers

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// A scalar is a string, number or boolean as it was written. Providers move between "69" and 69
// from one release to the next, so no adapter depends on the JSON type. Anything else is empty.
type scalar string

func (s *scalar) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	switch dec.PeekKind() {
	case '{', '[', 'n':
		_, err := dec.ReadValue() // faster than SkipValue, which goes token by token
		return err
	}
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	*s = scalar(token.String())
	return nil
}

// number returns the value if it is a finite number.
func (s scalar) number() (float64, bool) {
	if s == "" {
		return 0, false
	}
	f, err := strconv.ParseFloat(string(s), 64)
	return f, err == nil && !math.IsInf(f, 0) && !math.IsNaN(f)
}

// amount returns the value if it is a number above 0, and otherwise 0: providers write 0 for "not yet".
func (s scalar) amount() float64 {
	if f, ok := s.number(); ok && f > 0 {
		return f
	}
	return 0
}

func (s scalar) lower() string { return strings.ToLower(string(s)) }

var (
	lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	// pastMisfits goes on after a member of an unexpected shape. It scans twice, so it is the second try.
	pastMisfits = json.JoinOptions(lenient, jsonv1.ReportErrorsWithLegacySemantics(true))
)

// parseJSON reads an object into a struct, leaving out members whose shape does not fit.
func parseJSON[T any](payload []byte, into *T) error {
	if jsontext.Value(payload).Kind() != '{' {
		return errors.New("it is not a JSON object")
	}
	if json.Unmarshal(payload, into, lenient) == nil {
		return nil
	}
	*into = *new(T)
	err := json.Unmarshal(payload, into, pastMisfits)
	if _, misfit := errors.AsType[*jsonv1.UnmarshalTypeError](err); err != nil && !misfit {
		return fmt.Errorf("it is not valid JSON: %w", err)
	}
	return nil
}

// A form holds the fields of a form-encoded payload.
type form url.Values

func parseForm(payload []byte) form {
	// ParseQuery returns every field that it could read, and a garbled one must not cost the others.
	values, _ := url.ParseQuery(string(payload))
	return form(values)
}

// parseFields reads a form, or the JSON object that a web framework or a queue has made of one.
// Members of a list of objects are named as in a form: Legs[0][Status].
func parseFields(payload []byte) (form, error) {
	if jsontext.Value(payload).Kind() != '{' {
		return parseForm(payload), nil
	}
	var members map[string]jsontext.Value
	if err := parseJSON(payload, &members); err != nil {
		return nil, err
	}
	f := make(form, len(members))
	for name, value := range members {
		if value.Kind() != '[' {
			f[name] = []string{string(scalarOf(value))}
			continue
		}
		var list []map[string]scalar
		_ = json.Unmarshal(value, &list, pastMisfits) // an item of another shape is left out
		for i, item := range list[:min(len(list), maxExtras)] {
			for inner, value := range item {
				f[fmt.Sprintf("%.64s[%d][%s]", name, i, inner)] = []string{string(value)}
			}
		}
	}
	return f, nil
}

func (f form) get(name string) scalar  { return scalar(f.text(name)) }
func (f form) text(name string) string { return url.Values(f).Get(name) }
