// Package problem holds the errors that a caller can act on. The gateway turns each kind into a
// status code; any other error is callfold's own fault, and its text stays in the log.
package problem

import (
	"errors"
	"fmt"
	"time"
)

// Kind says what the caller should do about an error.
type Kind int

// The kinds of problem.
const (
	Invalid         Kind = iota + 1 // change the request
	NotFound                        // it names something that does not exist
	Unauthenticated                 // send a valid key
	Denied                          // use a key that may do this
	Conflict                        // something else must change first
	Exhausted                       // a limit was reached
	Unavailable                     // a store is out of reach: try again
)

// Error is a problem whose Message is safe to show to the caller.
type Error struct {
	Kind    Kind
	Message string
	// RetryAfter, if set, is how long to wait before trying again.
	RetryAfter time.Duration
	// Cause is for the log only, since it may name hosts and users.
	Cause error
}

func (e *Error) Error() string {
	if e.Cause != nil {
		return e.Message + ": " + e.Cause.Error()
	}
	return e.Message
}

func (e *Error) Unwrap() error { return e.Cause }

// New returns a problem with a formatted message.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Down reports that a store could not be reached.
func Down(store string, cause error) error {
	return &Error{Kind: Unavailable, Message: store + " is unavailable; try again", RetryAfter: time.Second, Cause: cause}
}

// Is reports whether err is a problem of the given kind.
func Is(err error, kind Kind) bool {
	p, ok := errors.AsType[*Error](err)
	return ok && p.Kind == kind
}
