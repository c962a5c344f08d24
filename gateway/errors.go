package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
)

var codeOf = map[problem.Kind]codes.Code{
	problem.Invalid:         codes.InvalidArgument,
	problem.NotFound:        codes.NotFound,
	problem.Unauthenticated: codes.Unauthenticated,
	problem.Denied:          codes.PermissionDenied,
	problem.Conflict:        codes.FailedPrecondition,
	problem.Exhausted:       codes.ResourceExhausted,
	problem.Unavailable:     codes.Unavailable,
}

// toStatus is the one place where errors become gRPC codes, and through them HTTP statuses.
func toStatus(err error) error {
	if p, ok := errors.AsType[*problem.Error](err); ok {
		s := status.New(codeOf[p.Kind], call.Clean(p.Message))
		if p.RetryAfter > 0 {
			if detailed, err := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(p.RetryAfter)}); err == nil {
				s = detailed
			}
		}
		return s.Err()
	}
	if _, ok := status.FromError(err); ok {
		return err
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	slog.Error("a request failed", "error", err)
	return status.Error(codes.Internal, "callfold failed; its log has the cause")
}

// conclude, deferred, turns a handler's error or panic into a status.
func conclude(method string, err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("panic in %s: %v\n%s", method, fault, debug.Stack())
	}
	*err = toStatus(*err)
}
