package gateway

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/callfold/callfold/internal/auth"
)

// authenticate adds the key's holder to the context. Only health checks need no key.
func (g *Gateway) authenticate(ctx context.Context, method string) (context.Context, error) {
	if strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return ctx, nil
	}
	var header string
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		header = values[0]
	}
	p, err := g.opts.Authenticate(ctx, header)
	return auth.With(ctx, p), err
}

func (g *Gateway) interceptUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	defer conclude(info.FullMethod, &err)
	if ctx, err = g.authenticate(ctx, info.FullMethod); err != nil {
		return nil, err
	}
	return handler(ctx, req)
}

// interceptStream ends a stream's context, with the cause, when its key is revoked or the server stops.
func (g *Gateway) interceptStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer conclude(info.FullMethod, &err)
	ctx, err := g.authenticate(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	go func() {
		for tick := time.Tick(time.Second); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
			case <-g.stopping.Done():
				end(errStopping)
			case <-tick:
				if _, err := g.authenticate(ctx, info.FullMethod); err != nil {
					end(err)
				}
			}
		}
	}()
	return handler(srv, streamWithContext{stream, ctx})
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }
