package gateway

import (
	"context"

	routes "github.com/callfold/callfold/gateway/internal/routes/callfold/v1"
	pb "github.com/callfold/callfold/proto/callfold/v1"
)

// ServeMetrics adds MetricsService, over gRPC and REST.
func (g *Gateway) ServeMetrics(service pb.MetricsServiceServer) error {
	pb.RegisterMetricsServiceServer(g, service)
	return routes.RegisterMetricsServiceHandler(context.Background(), g.rest, g.conn)
}
