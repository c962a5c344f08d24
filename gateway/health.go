package gateway

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

const readyTimeout = time.Second

func (g *Gateway) ready(ctx context.Context) error {
	if g.stopping.Err() != nil {
		return errStopping
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	return g.opts.Ready(ctx)
}

func (g *Gateway) serveReady(w http.ResponseWriter, r *http.Request) {
	if err := g.ready(r.Context()); err != nil {
		http.Error(w, status.Convert(toStatus(err)).Message(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// trackHealth keeps the gRPC health service in step with readiness until ctx ends.
func (g *Gateway) trackHealth(ctx context.Context) {
	for tick := time.Tick(readyTimeout); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		state := grpc_health_v1.HealthCheckResponse_SERVING
		if g.ready(ctx) != nil {
			state = grpc_health_v1.HealthCheckResponse_NOT_SERVING
		}
		g.health.SetServingStatus("", state)
	}
}
