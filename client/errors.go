package client

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/callfold/callfold/proto/callfold/v1"
)

var (
	// ErrBufferFull means that the server has been slow or away for so long that there is no room.
	ErrBufferFull = errors.New("callfold: the client's buffer is full")
	// ErrClosed means that Close was called.
	ErrClosed = errors.New("callfold: the client is closed")
)

// A RejectedError is a report that was refused. Sending it again will not help.
type RejectedError struct {
	// Report is the report as it was sent.
	Report *pb.Report
	// Field is the field at fault, such as "cost" or "turns[2].index".
	Field   string
	Message string
}

func (e *RejectedError) Error() string {
	return fmt.Sprintf("callfold: a report of call %.64q was rejected: %s: %s", e.Report.GetCallId(), e.Field, e.Message)
}

// A RetryError is a failed try. The reports stay in the buffer, and the client tries again after Delay.
type RetryError struct {
	// Err carries the gRPC status.
	Err   error
	Delay time.Duration
}

func (e *RetryError) Error() string {
	return fmt.Sprintf("callfold: trying again in %s: %v", e.Delay.Round(time.Millisecond), e.Err)
}

func (e *RetryError) Unwrap() error { return e.Err }

// NeedsAction reports whether waiting is unlikely to help: the key is refused, or the address is not callfold's.
func (e *RetryError) NeedsAction() bool {
	code := status.Code(e.Err)
	return code == codes.Unauthenticated || code == codes.PermissionDenied || code == codes.Unimplemented
}

// An UnsentError counts reports that the server has not acknowledged.
type UnsentError struct {
	Reports int
	// Err holds why the wait ended, and the last failure if there was one.
	Err error
}

func (e *UnsentError) Error() string {
	return fmt.Sprintf("callfold: unacknowledged reports: %d: %v", e.Reports, e.Err)
}

func (e *UnsentError) Unwrap() error { return e.Err }

// keptRejections bounds what is held for a Flush that may never come.
const keptRejections = 16

// rejections keeps the first few errors and counts the rest.
type rejections struct {
	kept []error
	more int
}

func (r *rejections) add(err error) {
	if len(r.kept) < keptRejections {
		r.kept = append(r.kept, err)
	} else {
		r.more++
	}
}

func (r *rejections) take() error {
	errs := r.kept
	if r.more > 0 {
		errs = append(errs, fmt.Errorf("callfold: %d more reports were rejected", r.more))
	}
	*r = rejections{}
	return errors.Join(errs...)
}
