// Package gateway is callfold's transport: gRPC, the same services as REST, and provider webhooks.
// It finds out who is asking, and leaves what they may do to the services.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"time"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip" // clients may compress
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/test/bufconn"

	"github.com/callfold/callfold/internal/auth"
	"github.com/callfold/callfold/internal/call"
	"github.com/callfold/callfold/internal/problem"
)

// Options configures a Gateway.
type Options struct {
	// Authenticate returns the holder of the key in an Authorization header.
	Authenticate func(ctx context.Context, header string) (*auth.Principal, error)
	// Ready says why reports cannot be taken, if they cannot.
	Ready func(context.Context) error
	// TLS is for both listeners, and nil for plain text.
	TLS *tls.Config
	// Origins lists the sites whose pages may call the REST API.
	Origins []string
}

// Gateway serves the services that are added to it.
type Gateway struct {
	opts Options
	// REST and the dashboard reach the services through local, so they pass the same interceptors as gRPC.
	public, local *grpc.Server
	localListener *bufconn.Listener
	conn          *grpc.ClientConn
	rest          *runtime.ServeMux
	mux           *http.ServeMux
	patterns      []string
	health        *health.Server
	// stopping ends open streams, which would otherwise hold up a shutdown for ever.
	stopping context.Context
	stop     context.CancelFunc
}

const (
	// flowWindow lets a sender keep several large batches in flight on one stream.
	flowWindow = 4 << 20
	// streamWorkers saves growing a new goroutine's stack for each unary call.
	streamWorkers = 256
	// drainTime is how long a shutdown waits for requests in flight.
	drainTime = 15 * time.Second
)

var errStopping = &problem.Error{Kind: problem.Unavailable, Message: "the server is stopping; try again"}

// New returns a Gateway with health checks and reflection, and no services yet.
func New(opts Options) (*Gateway, error) {
	g := &Gateway{opts: opts, localListener: bufconn.Listen(256 << 10), mux: http.NewServeMux(), rest: newREST(), health: health.NewServer()}
	g.stopping, g.stop = context.WithCancel(context.Background())
	shared := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{}),
		grpc.MaxRecvMsgSize(call.MaxBatchBytes),
		grpc.UnaryInterceptor(g.interceptUnary),
		grpc.StreamInterceptor(g.interceptStream),
	}
	g.local = grpc.NewServer(shared...)
	if opts.TLS != nil {
		shared = append(shared, grpc.Creds(credentials.NewTLS(opts.TLS)))
	}
	g.public = grpc.NewServer(append(shared,
		grpc.InitialWindowSize(flowWindow), grpc.InitialConnWindowSize(4*flowWindow), grpc.NumStreamWorkers(streamWorkers),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}),
	)...)
	grpc_health_v1.RegisterHealthServer(g.public, g.health)
	reflection.Register(g.public)

	var err error
	g.conn, err = grpc.NewClient("passthrough:///local",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return g.localListener.DialContext(ctx) }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, fmt.Errorf("connecting REST to the services: %w", err)
	}
	g.Handle("/v1/", allowOrigins(opts.Origins, g.rest))
	g.Handle("GET /healthz", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }))
	g.Handle("GET /readyz", http.HandlerFunc(g.serveReady))
	return g, nil
}

// RegisterService implements grpc.ServiceRegistrar.
func (g *Gateway) RegisterService(desc *grpc.ServiceDesc, impl any) {
	g.public.RegisterService(desc, impl)
	g.local.RegisterService(desc, impl)
}

// Conn reaches the services in this process. Its callers send a key like any other client.
func (g *Gateway) Conn() grpc.ClientConnInterface { return g.conn }

// Handle adds an HTTP handler, which checks its own credentials.
func (g *Gateway) Handle(pattern string, handler http.Handler) {
	g.mux.Handle(pattern, handler)
	g.patterns = append(g.patterns, pattern)
}

// Patterns lists what is served over HTTP. REST's routes, which proto/routes.yaml lists, stand as "/v1/".
func (g *Gateway) Patterns() []string { return g.patterns }

// Run serves until ctx ends, and then finishes the requests in flight.
func (g *Gateway) Run(ctx context.Context, grpcListener, httpListener net.Listener) error {
	web := &http.Server{
		Handler:           http.MaxBytesHandler(g.mux, call.MaxBatchBytes),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
	}
	if g.opts.TLS != nil {
		httpListener = tls.NewListener(httpListener, g.opts.TLS)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return unless(grpc.ErrServerStopped, g.public.Serve(grpcListener)) })
	group.Go(func() error { return unless(grpc.ErrServerStopped, g.local.Serve(g.localListener)) })
	group.Go(func() error { return unless(http.ErrServerClosed, web.Serve(httpListener)) })
	group.Go(func() error {
		g.trackHealth(ctx)
		g.health.Shutdown()
		g.stop()
		force := time.AfterFunc(drainTime, func() {
			_ = web.Close() // Shutdown below reports on the listener
			g.public.Stop()
		})
		defer force.Stop()
		group.Go(func() error { g.public.GracefulStop(); return nil })
		err := web.Shutdown(context.Background())
		g.public.GracefulStop()
		g.local.Stop()
		return errors.Join(err, g.conn.Close())
	})
	return group.Wait()
}

func unless(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
